"""`api.history`, on the engines' transcripts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from longrein.bridge.origin import Origin

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class UseHistory:
    def __init__(self, bridge: Bridge, origin: Origin) -> None:
        self._bridge, self._origin = bridge, origin
