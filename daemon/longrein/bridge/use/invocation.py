"""One use of a command."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from longrein.api.command import Memory
from longrein.bridge.origin import Origin
from longrein.bridge.use.chat import UseChat
from longrein.bridge.use.files import UseFiles
from longrein.bridge.use.folders import UseFolders
from longrein.bridge.use.history import UseHistory
from longrein.bridge.use.jobs import UseJobs
from longrein.bridge.use.rooms import UseRooms
from longrein.bridge.use.scope import UseScope
from longrein.bridge.use.turns import UseTurns

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class Use:
    def __init__(self, bridge: Bridge, origin: Origin, plugin: str, args: str = "") -> None:
        self._bridge, self.origin = bridge, origin
        self.args, self.sender, self.message = args, origin.sender, origin.message
        self.settings: Mapping[str, Any] = bridge.settings.now.plugins.get(plugin, {})
        self.chat = UseChat(bridge, origin)
        self.about = self.chat.find(origin.about.id) if origin.about else None
        self.scope = UseScope(bridge, origin)
        self.turns = UseTurns(bridge, origin)
        self.jobs = UseJobs(bridge, origin)
        self.files = UseFiles(bridge, origin)
        self.folders = UseFolders(bridge)
        self.rooms = UseRooms(bridge, origin)
        self.history = UseHistory(bridge, origin)

    def memory(self, space: str) -> Memory:
        return self._bridge.store.space(f"plugin:{space}")

    def problems(self) -> list[str]:
        return self._bridge.plugins.problems()

    def menu(self) -> list[tuple[str, str]]:
        return self._bridge.dispatch.menu()
