"""Asking the person whether a run may reach a host that is not listed."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from longrein.api.messages import Message
from longrein.api.text import Rich
from longrein.api.work import Request, Turn
from longrein.bridge.waiting import Signal
from longrein.core.cards import Card, Hosts

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

GATHER_S = 0.2  # an installer opens its connections together
HOSTS_PER_CARD = 20
NOTICES_PER_TURN = 6
KEY_PREFIX = "hosts:"
_ALWAYS = "plugin:hosts"  # /hosts shares it


def always_allowed(bridge: Bridge, project_path: str) -> list[str]:
    """The hosts that the person has allowed for good, there or everywhere."""
    pairs = (key.rpartition(" ") for key in bridge.store.space(_ALWAYS).items())
    return [host for owner, _, host in pairs if owner in ("*", project_path)]


class HostGate:
    """The `Watcher` of one run. Allowing once lasts as long as the run; denying, for its turn."""

    def __init__(self, bridge: Bridge, project: str, request: Request | None = None) -> None:
        self._bridge, self._project = bridge, project
        self.request = request  # none while nobody has prompted the run
        self.turn: Turn | None = None
        self._always = bridge.store.space(_ALWAYS)
        self._prefix = f"{KEY_PREFIX}{secrets.token_hex(4)}:"
        self._cards: dict[str, str] = {}  # by host
        self._gathered: dict[str, list[str]] = {}  # by card
        self._noticed: set[str] = set()
        self._prompted = Signal()

    def begin(self, turn: Turn) -> None:
        self.request, self.turn = turn.request, turn
        self._noticed.clear()
        self._prompted.fire()
        self._cards = {host: key for host, key in self._cards.items() if not self._denied(key)}

    def close(self) -> None:
        self.request = self.request and replace(self.request, unattended=True)
        self._bridge.asks.forget(self._prefix)

    async def admit(self, host: str) -> bool:
        path = self._bridge.projects.get(self._project).path
        if host in always_allowed(self._bridge, path):
            return True
        await self._prompted.until(lambda: self.request)  # An agent started ahead has nobody yet.
        if not self.request or self.request.unattended:
            self.notice(f"The sandbox blocked {host}. To allow it, add it to sandbox.allow_hosts.")
            return False
        key = self._cards.get(host) or self._add(host)
        if not self._bridge.asks.card(key):
            await anyio.sleep(GATHER_S)
        card = await self._bridge.asks.verdict(key, self._card(key), self.request, self.turn)
        return card.allowed

    def notice(self, text: str) -> None:
        if self.request and text not in self._noticed and len(self._noticed) < NOTICES_PER_TURN:
            self._noticed.add(text)
            self._bridge.outbox.post(self.request.place, Message(Rich(text), silent=True))

    def _add(self, host: str) -> str:
        """Put the host on the card that is still open, or on a new one."""
        asks = self._bridge.asks
        key = next(reversed(self._gathered), "")
        shown = asks.card(key)
        if not key or (shown and shown.verdict) or len(self._gathered[key]) >= HOSTS_PER_CARD:
            key, shown = f"{self._prefix}{len(self._gathered)}", None
            self._bridge.spawn(self._remember, key)
        self._gathered.setdefault(key, []).append(host)
        self._cards[host] = key
        if shown:
            asks.update(key, self._card(key))
        return key

    async def _remember(self, key: str) -> None:
        """A lasting answer counts even if the connection has given up by then."""
        await anyio.sleep(GATHER_S)
        if not self.request or self.request.unattended:
            return
        card = await self._bridge.asks.verdict(key, self._card(key), self.request, self.turn)
        path = self._bridge.projects.get(self._project).path
        if owner := {"project": path, "everywhere": "*"}.get(card.verdict or ""):
            for host in self._gathered[key]:
                self._always.set(f"{owner} {host}", True)

    def _card(self, key: str) -> Card:
        return Card(Hosts(key, self._project, tuple(self._gathered[key])))

    def _denied(self, key: str) -> bool:
        card = self._bridge.asks.card(key)
        return bool(card and card.verdict and not card.allowed)
