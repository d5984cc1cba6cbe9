"""`api.rooms`, on the transport."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from longrein.api.errors import UserError
from longrein.api.messages import Place
from longrein.api.transport import Gone
from longrein.api.work import Context
from longrein.bridge import topics
from longrein.bridge.failures import explain
from longrein.bridge.origin import Origin

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class UseRooms:
    def __init__(self, bridge: Bridge, origin: Origin) -> None:
        self._bridge, self._origin, self._choices = bridge, origin, bridge.choices

    async def require_admin(self) -> None:
        place, sender = self._origin.place, self._origin.sender
        transport = self._bridge.transports[place.transport]
        if place.group and not await transport.is_admin(place, sender):
            raise UserError("Only an administrator can change that here.", hint="Ask one to.")

    async def open_topic(self, context: Context) -> tuple[Place, bool]:
        here = self._origin.place
        self._bridge.projects.worktree(context)  # It refuses a bad project or branch.
        for place in self._choices.topics(context):
            if (place.transport, place.chat) == (here.transport, here.chat):
                try:
                    await topics.set_closed(self._bridge, place, closed=False)
                    await topics.rename(self._bridge, place, str(context))
                except Gone:
                    self._choices.set(place, "context", None)
                else:
                    return place, False
        place = await topics.create(self._bridge, here, str(context))
        self._choices.set(place, "context", context)
        return place, True

    async def close_topics(self, context: Context) -> list[str]:
        problems = []
        for place in self._choices.topics(context):
            if place.transport in self._bridge.transports:
                try:
                    with suppress(Gone):
                        await topics.set_closed(self._bridge, place, closed=True)
                except UserError as error:
                    problems.append(explain(error))
        return problems
