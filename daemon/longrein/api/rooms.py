"""How a command manages the chat itself."""

from typing import Protocol

from longrein.api.messages import Place
from longrein.api.work import Context


class Rooms(Protocol):
    async def require_admin(self) -> None:
        """In a group, refuse anybody but its administrators."""

    async def open_topic(self, context: Context) -> tuple[Place, bool]:
        """This chat's topic for `context`, and whether it had to be created."""

    async def close_topics(self, context: Context) -> list[str]:
        """Close every topic that is bound to `context`. Returns what went wrong, for the chat."""
