"""Stands between the daemon and one run, outside the sandbox.

It is started by its path and uses only the standard library, so that it starts quickly. Its
standard input is a lifeline: the first line is the run's description, and the end of it ends the
run. In the run's folder it keeps `output`, all that the run has printed, then `exit`, and takes
one daemon at a time on `socket`:

    daemon:    write N, then N bytes of input | stop
    launcher:  writes N (once: how many it has taken) | size N (of `output`)
"""

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

GRACE_S = 3.0
STDERR_KEPT = 4000


class Launcher:
    def __init__(self, spec: dict[str, Any]) -> None:
        os.chdir(spec["folder"])
        self._output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = self._writes = 0
        self._stderr = b""
        self._stopped = False
        self._input: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._grown = threading.Condition()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("socket")
        self._listener.listen()
        self._process, self._group = _start(spec["bwrap"], spec["options"], spec["argv"])

    def run(self) -> None:
        for task in (self._watch_lifeline, self._serve, self._feed):
            _background(task)
        readers = [_background(self._spool), _background(self._keep_stderr)]
        status = self._process.wait()
        for reader in readers:
            reader.join()
        stderr = self._stderr.decode(errors="replace")
        with open("exit.new", "w") as file:
            json.dump({"status": status, "stderr": stderr, "stopped": self._stopped}, file)
        os.rename("exit.new", "exit")

    def _stop(self) -> None:
        self._stopped = True
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._group, signal.SIGTERM)
        time.sleep(GRACE_S)
        self._process.kill()  # The sandbox dies with bwrap, and everything in it.

    def _watch_lifeline(self) -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        self._stop()

    def _serve(self) -> None:
        while True:
            daemon = self._listener.accept()[0]
            with contextlib.suppress(OSError), daemon, daemon.makefile("rb") as orders:
                daemon.sendall(b"writes %d\n" % self._writes)
                _background(self._report, daemon)
                for order in orders:
                    if order == b"stop\n":
                        _background(self._stop)
                    elif order.endswith(b"\n"):
                        size = int(order.split()[1])
                        if len(data := orders.read(size)) == size:
                            self._writes += 1
                            self._input.put(data)

    def _report(self, daemon: socket.socket) -> None:
        told = 0
        with contextlib.suppress(OSError):
            while True:
                with self._grown:
                    while self._size == told:
                        self._grown.wait()
                    told = self._size
                daemon.sendall(b"size %d\n" % told)

    def _feed(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):
            while data := self._input.get():
                self._process.stdin.write(data)
                self._process.stdin.flush()
            self._process.stdin.close()

    def _spool(self) -> None:
        assert self._process.stdout
        while data := os.read(self._process.stdout.fileno(), 1 << 20):
            while data:
                try:
                    written = os.write(self._output, data)
                except OSError:  # The disk is full: the run waits, and loses nothing.
                    if self._stopped:
                        return
                    time.sleep(0.2)
                    continue
                data = data[written:]
                with self._grown:
                    self._size += written
                    self._grown.notify_all()

    def _keep_stderr(self) -> None:
        assert self._process.stderr
        while data := os.read(self._process.stderr.fileno(), 1 << 16):
            self._stderr = (self._stderr + data)[-STDERR_KEPT:]


def options_file(options: list[str]) -> int:
    """bwrap's options as a file with no name, so that no secret shows in a process list."""
    fd = os.memfd_create("options")
    os.write(fd, b"".join(os.fsencode(option) + b"\0" for option in options))
    os.lseek(fd, 0, os.SEEK_SET)
    return fd


def _start(bwrap: str, options: list[str], argv: list[str]) -> tuple[subprocess.Popen[bytes], int]:
    """bwrap, and the process group inside it."""
    fd = options_file(options)
    info, info_end = os.pipe()
    process = subprocess.Popen(
        [bwrap, "--args", str(fd), "--info-fd", str(info_end), "--", *argv],
        env={},  # bwrap's own environment can be read from inside.
        pass_fds=(fd, info_end),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    os.close(fd)
    os.close(info_end)
    with open(info, "rb") as file:
        return process, json.loads(file.read() or "{}").get("child-pid", process.pid)


def _background(task: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=task, args=args, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    launcher = Launcher(json.loads(sys.stdin.buffer.readline()))
    os.write(1, b"ready\n")
    launcher.run()
    os._exit(0)
