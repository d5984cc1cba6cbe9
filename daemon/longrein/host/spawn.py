"""Starting processes: short calls, and runs behind a launcher."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from longrein.api.errors import UserError
from longrein.api.jobs import Result
from longrein.host import launcher
from longrein.host.run import Run, Watcher


@dataclass(frozen=True, slots=True)
class Job:
    """A command, and bwrap's options for it. A trusted job has none, and gets `env` instead."""

    argv: Sequence[str]
    sandbox: Sequence[str] | None
    env: Mapping[str, str] = field(default_factory=dict)


class Spawner:
    def __init__(self, runs: Path) -> None:
        self._runs = runs

    async def call(self, job: Job, *, stdin: bytes = b"", timeout_s: float = 120) -> Result:
        argv, fds = list(job.argv), []
        if job.sandbox is not None:
            fds = [launcher.options_file(list(job.sandbox))]
            argv = [_bwrap(), "--args", str(fds[0]), "--", *argv]
        try:
            with anyio.move_on_after(timeout_s):
                done = await anyio.run_process(
                    argv,
                    input=stdin or None,
                    stdin=None if stdin else subprocess.DEVNULL,
                    env=job.env,
                    pass_fds=fds,
                    check=False,
                    start_new_session=True,
                )
                return Result(done.returncode, done.stdout, done.stderr)
            return Result(124, stderr=f"It did not finish within {timeout_s:g} s.".encode())
        finally:
            for fd in fds:
                os.close(fd)

    async def start(self, job: Job, watcher: Watcher) -> Run:
        folder = self._runs / secrets.token_hex(8)
        spec = {"folder": str(folder), "bwrap": _bwrap(), "options": job.sandbox, "argv": job.argv}
        folder.mkdir(mode=0o700, parents=True)
        lifeline, far = socket.socketpair()
        run = Run(folder, watcher, lifeline)
        try:
            with far:
                argv = [sys.executable, "-I", "-S", launcher.__file__]
                await anyio.open_process(
                    argv, stdin=far.fileno(), stdout=far.fileno(), stderr=None, env={},
                    start_new_session=True,
                )  # fmt: skip
            lifeline.sendall(json.dumps(spec).encode() + b"\n")
            await anyio.wait_readable(lifeline)
            await run.attach()
        except BaseException:
            run.discard()
            raise
        return run

    def left_over(self) -> list[str]:
        """The runs that an earlier daemon did not discard."""
        return sorted(folder.name for folder in self._runs.glob("*"))

    async def attach(self, run_id: str, watcher: Watcher) -> Run:
        run = Run(self._runs / run_id, watcher, None)
        await run.attach()
        return run


def _bwrap() -> str:
    if path := shutil.which("bwrap"):
        return path
    raise UserError(
        "bubblewrap is not installed, and longrein runs no agent without a sandbox.",
        hint="Install it: sudo apt install bubblewrap",
    )
