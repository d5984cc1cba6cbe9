"""How a command manages the chat itself."""

from typing import Protocol


class Rooms(Protocol):
    async def require_admin(self) -> None:
        """In a group, refuse anybody but its administrators."""
