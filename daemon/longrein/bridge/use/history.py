"""`api.history`, on the engines' transcripts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from longrein.api.history import Folder, Past, Said
from longrein.api.work import Conversation, Turn
from longrein.bridge.origin import Origin

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class UseHistory:
    def __init__(self, bridge: Bridge, origin: Origin) -> None:
        self._history, self._place = bridge.history, origin.place

    async def folders(self) -> list[Folder]:
        return await self._history.catalogue.folders()

    async def count(self, project: str) -> int:
        return await self._history.catalogue.count(project)

    async def past(self, project: str, start: int = 0, limit: int = 1) -> list[Past]:
        return await self._history.catalogue.past(project, start, limit)

    async def said(self, conversation: Conversation) -> list[Said]:
        return await self._history.said(conversation)

    async def fetch(self, conversation: Conversation, report: Callable[[str], None]) -> None:
        await self._history.fetch(conversation, self._place, report)

    def publish(self, turn: Turn) -> None:
        self._history.publish(turn)
