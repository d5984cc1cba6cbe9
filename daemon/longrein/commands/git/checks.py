"""Running a project's `setup` or `check` in its sandbox."""

from collections.abc import Callable

from msgspec import Struct

from longrein.api.command import Invocation
from longrein.api.work import Context
from longrein.commands.common import as_shown

_KEPT = 6000  # bytes of output


class Ran(Struct, frozen=True):
    status: int
    tail: str


async def run(
    use: Invocation, context: Context, command: str, on_line: Callable[[str], None]
) -> Ran:
    """`on_line` gets the latest line of output, whenever there is more."""
    kept = bytearray()

    def heard(chunk: bytes) -> None:
        kept[:] = (kept + chunk)[-_KEPT:]
        on_line(as_shown(kept).rpartition("\n")[2][:200])

    status = await use.jobs.stream(context, ["bash", "-c", command], heard)
    return Ran(status, as_shown(kept))
