"""From the inbox to a command, an answer or a turn, in the order of arrival."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from longrein.api.incoming import Incoming, Tap
from longrein.api.messages import Call, Place
from longrein.api.text import shorten
from longrein.bridge.failures import explain
from longrein.bridge.origin import Origin
from longrein.bridge.waiting import persist
from longrein.core.directives import is_for_another_bot, leading_command
from longrein.core.view import footer

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class Intake:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._store = bridge, bridge.store
        self._lanes: dict[Place, deque[Incoming]] = {}

    def recover(self) -> None:
        for received in self._store.inbox.waiting():
            message = received.message
            if message.place.transport not in self._bridge.transports:
                continue
            if received.begun:
                said = (
                    f"longrein stopped during {shorten(message.text, 60)}, and did not repeat it."
                )
                self.refuse(message, f"{said}\nSend it again if it is still needed.")
            else:
                self._enqueue(message)

    def accept(self, message: Incoming) -> None:
        if self._store.inbox.add(message):
            self._store.after_commit(partial(self._enqueue, message))

    def idle(self, place: Place) -> bool:
        return place not in self._lanes

    def refuse(self, message: Incoming, reason: str) -> None:
        with self._store.transaction():
            self._store.inbox.settle(message)
            self._bridge.outbox.say(message.place, reason, reply_to=message.id)

    def prompt(self, origin: Origin, text: str) -> None:
        """Route text and queue it. Directives alone only switch the conversation."""
        bridge = self._bridge
        with self._store.transaction():
            route = bridge.router.route(origin, text)
            conversation = route.conversation
            bridge.router.switch(origin, conversation)
            if route.prompt:
                request = replace(origin.request(route.prompt), notes=route.notes)
                bridge.queue.submit(conversation, request)
            else:
                now = f"Now talking to {conversation.engine}. What should it do?\n"
                now_in = now + footer(conversation.context, None)
                bridge.outbox.say(origin.place, now_in, reply_to=origin.reply_to)
                self._store.after_commit(lambda: bridge.pool.warm(conversation, origin.place))

    def _enqueue(self, message: Incoming) -> None:
        place = message.place
        self._bridge.outbox.couriers[place.transport].reopen(place)
        if place not in self._lanes:
            self._bridge.spawn(self._drain, place)
        self._lanes.setdefault(place, deque()).append(message)

    async def _drain(self, place: Place) -> None:
        lane = self._lanes[place]
        try:
            while lane:
                message = lane.popleft()
                try:
                    await self._handle(message)
                except Exception as error:
                    await persist(partial(self.refuse, message, explain(error)))
        finally:
            del self._lanes[place]

    async def _handle(self, message: Incoming) -> None:
        bridge, text = self._bridge, message.text
        bot = bridge.transports[message.place.transport].name
        if is_for_another_bot(text, bot):
            await persist(partial(self._store.inbox.settle, message))
            return
        if message.unsupported:
            self.refuse(message, f"longrein cannot use {message.unsupported}. Send text instead.")
            return
        origin = await bridge.router.origin(message)
        name, args = leading_command(text, bot) or ("", "")
        if name in bridge.plugins.commands:
            await bridge.dispatch.typed(origin, name, args)
        elif call := self._awaited(origin):
            await bridge.dispatch.typed(origin, call.command, text, call)
        else:
            await persist(partial(self._take, origin, message))

    def _awaited(self, origin: Origin) -> Call | None:
        """The call that this text answers, if something was waiting for it."""
        if origin.about and origin.about.message.on_reply:
            return origin.about.message.on_reply
        expected = self._store.space("expected")
        if call := expected.get(origin.scope):
            expected.set(origin.scope, None)
            return msgspec.convert(call, Call)
        return self._bridge.asks.awaiting_text(origin)

    def _take(self, origin: Origin, message: Incoming) -> None:
        with self._store.transaction():
            self._store.inbox.settle(message)
            self.prompt(origin, message.text)


class Door:
    """The `Inbox` that one transport is given."""

    def __init__(self, bridge: Bridge, transport: str) -> None:
        self._bridge, self._transport = bridge, transport
        self._cursors = bridge.store.space(f"cursors:{transport}")

    def accept(self, messages: Sequence[Incoming], cursors: Mapping[str, int]) -> None:
        with self._bridge.store.transaction():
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
