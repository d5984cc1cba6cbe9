"""An `[engines.NAME]` table."""

from msgspec import Struct


class EngineSettings(Struct, frozen=True, kw_only=True):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    model: str | None = None
    reasoning: str | None = None
