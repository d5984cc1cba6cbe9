"""From the inbox to a command, an answer or a turn, in the order of arrival."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from longrein.api.incoming import Incoming
from longrein.api.messages import Place
from longrein.bridge.dispatch import cut_off
from longrein.bridge.failures import explain
from longrein.bridge.kept import Kept
from longrein.bridge.origin import Origin
from longrein.bridge.prompts import Prompts
from longrein.bridge.routing import NoProject
from longrein.bridge.transfers import Transfers
from longrein.bridge.waiting import Signal, persist
from longrein.core import pieces
from longrein.core.directives import is_for_another_bot, leading_command, mentions
from longrein.store.database import StoreUnwritable

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

STALE_S = 15 * 60
_PATIENCE_S = 0.5  # how long a chat's other messages wait for a prompt's files
_NEVER_WAIT = ("cancel", "help", "status")


class Intake:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._store = bridge, bridge.store
        self._lanes: dict[Place, deque[Incoming]] = {}
        self._arrived = Signal()
        self._aside: list[Place] = []  # one for each prompt that is being put together
        self._last: dict[str, anyio.Event] = {}  # by scope: set once the next prompt may go
        self.transfers, self._kept = Transfers(bridge), Kept(bridge)
        self._prompts = Prompts(bridge, self.transfers, self._kept)
        bridge.dispatch.register(self._kept)

    def recover(self) -> None:
        for name, transport in self._bridge.transports.items():  # None has connected yet.
            transport.name = transport.name or self._store.space("names").get(name, "")
        for received in self._store.inbox.waiting():
            message = received.message
            if message.place.transport not in self._bridge.transports:
                continue
            if received.begun:
                self.refuse(message, cut_off(message.text, "Send it"))
            else:
                self._enqueue(message)

    def accept(self, message: Incoming) -> None:
        """Its age is judged now, since the clock may jump before its turn comes."""
        message = replace(message, late=time.time() - message.sent_at > STALE_S)
        if self._store.inbox.add(message):
            self._store.after_commit(partial(self._enqueue, message))

    def again(self, message: Incoming) -> None:
        """Take a message that was kept, as if it had been sent now."""
        parts = [replace(piece, sent_at=time.time()) for piece in pieces.of(message)]
        self.accept(pieces.merge(parts, f"{message.key}:again"))

    def idle(self, place: Place) -> bool:
        return place not in self._lanes and place not in self._aside

    def refuse(self, message: Incoming, reason: str) -> None:
        with self._store.transaction():
            self._store.inbox.settle(message)
            self._bridge.outbox.say(message.place, reason, reply_to=message.id)

    def _enqueue(self, message: Incoming) -> None:
        place = message.place
        self._bridge.outbox.couriers[place.transport].reopen(place)
        if place not in self._lanes:
            self._bridge.spawn(self._drain, place)
        self._lanes.setdefault(place, deque()).append(message)
        self._arrived.fire()

    async def _drain(self, place: Place) -> None:
        lane = self._lanes[place]
        try:
            while lane:
                message = await self._gather(lane)
                await self._try(message, partial(self._handle, message))
        finally:
            del self._lanes[place]

    async def _try(self, message: Incoming, step: Callable[[], Awaitable[None]]) -> None:
        """A message is handled or gets a reason. A full disk is no reason: it waits for room."""
        while True:
            try:
                return await step()
            except StoreUnwritable:
                await anyio.sleep(1)
            except Exception as error:
                return await persist(partial(self.refuse, message, explain(error)))

    async def _gather(self, lane: deque[Incoming]) -> Incoming:
        """The next message, with its other pieces, and as it has been edited since."""
        batch = [first := lane.popleft()]
        is_command = partial(self._is_command, first.place)
        while True:
            with anyio.move_on_after(pieces.quiet_s(batch[-1])):
                await self._arrived.until(lambda: any(m.sender == first.sender for m in lane))
            new = next((m for m in lane if m.sender == first.sender), None)
            if not new or not pieces.belongs(batch, new, is_command):
                break
            lane.remove(new)
            batch.append(new)
        parts = [piece for message in batch for piece in pieces.of(message)]
        for edit in [m for m in lane if m.edited and not first.edited]:
            if any(piece.id == edit.id for piece in parts):
                parts = pieces.edited(parts, edit)
                lane.remove(edit)
                batch.append(edit)
        if len(batch) == 1 and not first.forwarded:
            return first
        message = pieces.merge(parts, first.key)
        await persist(partial(self._store.inbox.rewrite, message, absorbed=batch[1:]))
        return message

    async def _handle(self, message: Incoming) -> None:
        bridge, bot = self._bridge, self._bot(message.place)
        if message.moved_from:
            return self._move(message, message.moved_from)
        if is_for_another_bot(message.text, bot):
            return self._store.inbox.settle(message)
        if message.edited:
            return self._edit(message)
        origin = await bridge.router.origin(message)
        if not self._triggers(origin, message):
            return self._store.inbox.settle(message)
        if message.unsupported:
            said = f"longrein cannot use {message.unsupported}."
            return self.refuse(message, f"{said}\nSend text, a photo, a file or a voice note.")
        if message.late:
            return self._kept.confirm(message)
        name, args = leading_command(message.text, bot) or ("", "")
        if name not in bridge.plugins.commands:
            return await self._in_order(origin, message, partial(self._take, origin, message))
        if message.attachments and name != "file":
            parts = [replace(piece, text="", markdown="") for piece in pieces.of(message)]
            self._kept.hold(origin, parts)
            said = f"/{name} takes no files, so these go with your next prompt."
            self._kept.announce(origin, said, parts)
        if origin.scope in self._last and name not in _NEVER_WAIT:
            # A /new or a /ctx must not change where the prompts before it run.
            return await self._in_order(
                origin, message, lambda _: bridge.dispatch.typed(origin, name, args)
            )
        return await bridge.dispatch.typed(origin, name, args)

    def _triggers(self, origin: Origin, message: Incoming) -> bool:
        """Whether a message is meant for the bot. In a private chat, all are."""
        bridge, place, bot = self._bridge, message.place, self._bot(message.place)
        name = (leading_command(message.text, bot) or ("", ""))[0]
        if (
            not place.group
            or mentions(message.text, bot)
            or (origin.cited and origin.cited.own)
            or name in {*bridge.plugins.commands, *bridge.plugins.engines, *bridge.projects.all()}
            or self._prompts.comment_on(message)
        ):
            return True
        chosen = bridge.choices.get(place, "trigger")
        return not message.unsupported and not (chosen and chosen.value == "mentions")

    async def _in_order(
        self,
        origin: Origin,
        message: Incoming,
        step: Callable[[Callable[[], None]], Awaitable[None]],
    ) -> None:
        """A scope's messages keep their order while one is transcribed or gets its files.

        `step` is given a function that lets the later ones pass.
        """
        scope, passed = origin.scope, anyio.Event()
        before, self._last[scope] = self._last.get(scope), passed

        async def wait() -> None:
            if before and not before.is_set():
                with self.transfers.underway.stoppable(origin):
                    await before.wait()
            await step(passed.set)

        async def take() -> None:
            try:
                await self._try(message, wait)
                if before:  # It may have been cancelled, and later ones must still wait.
                    await before.wait()
            finally:
                passed.set()
                self._aside.remove(origin.place)
                if self._last.get(scope) is passed:
                    del self._last[scope]

        self._aside.append(origin.place)
        self._bridge.spawn(take)
        with anyio.move_on_after(_PATIENCE_S if not before or before.is_set() else 0):
            await passed.wait()

    async def _take(self, origin: Origin, message: Incoming, let_pass: Callable[[], None]) -> None:
        message = await self._prompts.hear(origin, self._store.inbox.current(message))
        origin = origin.saying(message)
        text = message.markdown or message.text
        if not message.attachments and not pieces.forwards(message):
            call = origin.about.message.on_reply if origin.about else None
            if not call and (
                call := self._bridge.expectations.swap(origin.scope, None, time.time())
            ):
                text = message.text
            if call := call or self._bridge.asks.awaiting_text(origin):
                return await self._bridge.dispatch.typed(origin, call.command, text, call)
        try:
            return await self._prompts.take(origin, message, let_pass)
        except NoProject:
            return self._kept.offer_projects(message)

    def _edit(self, edit: Incoming) -> None:
        place, store = edit.place, self._store
        with store.transaction():
            store.inbox.settle(edit)
            if self._kept.edit(edit) or self._prompts.edit(edit):
                return
            if not place.group or store.outbox.answering(place, edit.id):
                said = "That edit came too late: the message had been taken as it was."
                self.refuse(edit, f"{said}\nSend the change as a new message.")

    def _move(self, news: Incoming, old: int) -> None:
        with self._store.transaction():
            self._store.inbox.settle(news)
            if said := self._bridge.router.move(old, news.place):
                self._bridge.outbox.say(news.place, said)

    def _bot(self, place: Place) -> str:
        return self._bridge.transports[place.transport].name

    def _is_command(self, place: Place, text: str) -> bool:
        found = leading_command(text, self._bot(place))
        return bool(found and found[0] in self._bridge.plugins.commands)
