"""How a command touches a project: through jobs in that project's sandbox."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from longrein.api.work import Context


class Result(Struct, frozen=True):
    status: int
    stdout: bytes = b""
    stderr: bytes = b""

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        return self.stderr.decode(errors="replace").strip()


class Jobs(Protocol):
    async def run(
        self,
        context: Context,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        timeout_s: float = 120,
    ) -> Result:
        """Run a short command in the worktree, with the agent's mounts and no network."""

    async def stream(
        self, context: Context, argv: Sequence[str], on_output: Callable[[bytes], None]
    ) -> int:
        """Run a command as the agent would, network included. Cancelling ends it."""

    def describe(self, context: Context) -> list[str]:
        """Lines that say how this project is sandboxed."""
