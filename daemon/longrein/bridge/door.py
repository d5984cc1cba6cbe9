"""The bridge, as one transport sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from longrein.api.incoming import Incoming, Tap
from longrein.api.messages import Place

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class Door:
    """An `Inbox`."""

    def __init__(self, bridge: Bridge, transport: str) -> None:
        self._bridge, self._transport = bridge, transport
        self._cursors = bridge.store.space(f"cursors:{transport}")

    def accept(self, messages: Sequence[Incoming], cursors: Mapping[str, int]) -> None:
        store, name = self._bridge.store, self._bridge.transports[self._transport].name
        with store.transaction():
            if name != store.space("names").get(self._transport, ""):
                store.space("names").set(self._transport, name)
            for message in messages:
                self._bridge.intake.accept(message)
            for name, cursor in cursors.items():
                self._cursors.set(name, cursor)

    def cursors(self) -> dict[str, int]:
        return self._cursors.items()

    def tap(self, tap: Tap) -> None:
        self.reopened(tap.place)
        self._bridge.spawn(self._bridge.dispatch.tapped, tap)

    def connected(self, up: bool) -> None:
        self._bridge.report(self._transport, up=up)

    def menu(self) -> list[tuple[str, str]]:
        bridge = self._bridge
        engines = [(e.id, f"Talk to {e.id}") for e in bridge.engines() if not e.problem]
        projects = [(alias, f"Work in {alias}") for alias in bridge.projects.all()]
        return bridge.dispatch.menu() + engines + projects

    def reopened(self, place: Place) -> None:
        self._bridge.outbox.couriers[self._transport].reopen(place)

    def idle(self, place: Place) -> bool:
        bridge = self._bridge
        parts = (
            bridge.intake,
            bridge.dispatch,
            bridge.queue,
            bridge.outbox.couriers[self._transport],
        )
        return all(part.idle(place) for part in parts)
