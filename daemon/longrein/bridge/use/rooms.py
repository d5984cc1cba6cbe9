"""`api.rooms`, on the transport."""

from __future__ import annotations

from typing import TYPE_CHECKING

from longrein.api.errors import UserError
from longrein.bridge.origin import Origin

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class UseRooms:
    def __init__(self, bridge: Bridge, origin: Origin) -> None:
        self._bridge, self._origin = bridge, origin

    async def require_admin(self) -> None:
        if self._origin.place.group:
            raise UserError("Only an administrator can change that here.", hint="Ask one to.")
