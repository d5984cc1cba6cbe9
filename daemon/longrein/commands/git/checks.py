"""Running a project's `setup` or `check` in its sandbox."""

import re
from collections.abc import Callable

from msgspec import Struct

from longrein.api.command import Invocation
from longrein.api.work import Context

_KEPT = 6000  # bytes of output
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f]")


class Ran(Struct, frozen=True):
    status: int
    tail: str


async def run(
    use: Invocation, context: Context, command: str, on_line: Callable[[str], None]
) -> Ran:
    """`on_line` gets the latest line of output, whenever there is more."""
    kept = bytearray()

    def tail() -> str:
        return _ESCAPES.sub("", re.sub(r"\r\n?", "\n", kept.decode(errors="replace"))).strip()

    def heard(chunk: bytes) -> None:
        kept[:] = (kept + chunk)[-_KEPT:]
        on_line(tail().rpartition("\n")[2][:200])

    status = await use.jobs.stream(context, ["bash", "-c", command], heard)
    return Ran(status, tail())
