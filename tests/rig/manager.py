"""A stand-in for systemd's file descriptor store, as sd_notify(3) describes it."""

import asyncio
import os
import select
import socket
import sys

_EXEC = """if True:
    import os, socket, sys
    with socket.socket(socket.AF_UNIX) as manager:
        manager.connect("\\0" + sys.argv[1])
        names, fds, _, _ = socket.recv_fds(manager, 65536, 128)
    for number, fd in enumerate(fds, 3):
        os.dup2(fd, number)
        os.close(fd)
    os.environ.update(NOTIFY_SOCKET="@" + sys.argv[1], FDSTORE="128")
    if fds:
        listen = dict(LISTEN_PID=os.getpid(), LISTEN_FDS=len(fds), LISTEN_FDNAMES=names.decode())
        os.environ.update({name: str(value) for name, value in listen.items()})
    os.execvp(sys.argv[2], sys.argv[2:])
"""


class Manager:
    """Start the daemon with `prefix`. Leaving the block is a real stop: it closes the store."""

    def __init__(self, world):
        self._world, self._stored = world, {}
        name = f"longrein-{os.urandom(8).hex()}"
        self.prefix = (sys.executable, "-c", _EXEC, name)
        self._notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._starts = socket.socket(socket.AF_UNIX)
        for end, serve in ((self._notify, self._hear), (self._starts, self._hand_over)):
            end.bind(f"\0{name}")
            asyncio.get_running_loop().add_reader(end, serve)
        self._starts.listen()

    @property
    def stored(self):
        """By name. One that has hung up is dropped."""
        for name, fd in list(self._stored.items()):
            watch = select.poll()
            watch.register(fd, 0)
            if watch.poll(0):
                os.close(self._stored.pop(name))
        return self._stored

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for end in (self._notify, self._starts):
            asyncio.get_running_loop().remove_reader(end)
            end.close()
        self.drop_all()

    def drop_all(self):
        while self._stored:
            os.close(self._stored.popitem()[1])

    def _hear(self):
        said, fds, _, _ = socket.recv_fds(self._notify, 4096, 1)
        self._world.notified += (lines := said.decode().splitlines())
        if "FDSTORE=1" in lines:
            self._stored[dict(line.split("=", 1) for line in lines)["FDNAME"]] = fds[0]

    def _hand_over(self):
        with self._starts.accept()[0] as daemon:
            stored = self.stored
            socket.send_fds(daemon, [":".join(stored).encode() or b"-"], list(stored.values()))
