"""Which turns wait and which run: one at a time in a worktree, in the order they came."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from longrein.api.errors import UserError
from longrein.api.messages import Message
from longrein.api.text import Rich, lines
from longrein.api.work import Conversation, Request, Turn, TurnState
from longrein.bridge.agent import Agent
from longrein.bridge.progress import opening
from longrein.bridge.runner import Runner
from longrein.bridge.turn_buttons import turn_button
from longrein.bridge.waiting import Signal
from longrein.core.view import footer

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

MAX_PROMPT = 1_000_000  # characters
MAX_QUEUED = 100  # in one conversation


class Queue:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._store = bridge, bridge.store
        self.running: dict[int, Runner] = {}
        self.waiting: dict[int, Turn] = {}
        self.changed = Signal()
        self.closed = True  # until recovery has found what is running, and again on the way out
        self._reserved: dict[str, str] = {}

    async def recover(self) -> None:
        """Take over an earlier daemon's turns, each with its agent if that is still there."""
        bridge = self._bridge
        running: dict[int, Turn] = {}
        for turn in self._store.turns.unfinished():  # First, since a replay may show one steered.
            if turn.request.place.transport in bridge.transports:
                (running if turn.state == "running" else self.waiting)[turn.id] = turn
        for run_id in bridge.host.spawner.left_over():
            agent = await bridge.pool.reattach(run_id)
            for turn in [turn for turn in running.values() if turn.run == run_id]:
                self.start(running.pop(turn.id), agent)
        for turn in running.values():
            self.start(turn)
        self.closed = False
        self.advance()

    async def close(self) -> None:
        """Start no more turns. Unless runs outlive the daemon, end them and say so."""
        self.closed = True
        if self._bridge.host.detachable:
            return
        running = self.running.values()
        for runner in running:
            if runner.turn.state == "running":
                runner.stop("interrupted")
        with anyio.move_on_after(10):
            await self.changed.until(lambda: all(r.turn.run is None for r in running))
            await self._bridge.pool.clear()

    def has(self, turn_id: int) -> bool:
        return turn_id in self.running or turn_id in self.waiting

    def unfinished(self) -> list[Turn]:
        running = (replace(runner.turn, state="running") for runner in self.running.values())
        return sorted((*running, *self.waiting.values()), key=lambda turn: turn.id)

    def idle(self, place: object) -> bool:
        held = self._bridge.holds.until
        waiting = (t for t in self.waiting.values() if not held(t.conversation.engine))
        turns = (*waiting, *(runner.turn for runner in self.running.values()))
        return all(turn.request.place != place for turn in turns)

    def runner_of(self, conversation: Conversation) -> Runner | None:
        runners = self.running.values()
        return next((r for r in runners if r.turn.conversation.id == conversation.id), None)

    def submit(self, conversation: Conversation, request: Request) -> Turn:
        self._check(conversation, request)
        with self._store.transaction():
            turn = self._store.turns.add(conversation, request, time.time())
            obstacle = self._obstacle(turn, () if request.ahead else self.waiting.values())
            turn = self._acknowledge(turn, obstacle)
            self._store.after_commit(partial(self._admit, turn))
        return turn

    def adopt(self, agent: Agent) -> None:
        """Give a turn that an agent has started by itself its place in the chat."""
        conversation = self._store.conversations.get(agent.conversation or 0)
        if not conversation or not agent.gate.request or self.runner_of(conversation):
            return
        earlier = agent.gate.request
        request = Request(
            text="",
            place=earlier.place,
            scope=earlier.scope,
            sender=earlier.sender,
            unattended=earlier.unattended,
        )
        with self._store.transaction():
            turn = self._store.turns.add(conversation, request, time.time())
            self._store.turns.start(turn.id, agent.run.id, turn.created_at)
            turn = self._acknowledge(replace(turn, state="running", run=agent.run.id), None)
        agent.busy = True
        self.start(turn, agent)

    def start(self, turn: Turn, agent: Agent | None = None) -> None:
        runner = self.running[turn.id] = Runner(self._bridge, turn, agent)
        self._bridge.spawn(runner.run)

    def finished(self, turn: Turn) -> None:
        self.running.pop(turn.id, None)
        self.waiting.pop(turn.id, None)
        self.advance()
        self._bridge.hooks.changed(turn)

    def asked(self, turn_id: int) -> None:
        """A turn has begun or ceased to wait for a person."""
        if runner := self.running.get(turn_id):
            runner.progress.refresh()
            self.advance()
            self._bridge.hooks.changed(runner.turn)

    def cancel(self, turn_id: int) -> bool:
        if runner := self.running.get(turn_id):
            runner.stop("cancelled")
        elif turn := self.waiting.get(turn_id):
            self.drop(turn, "cancelled", "cancelled before it ran")
        return bool(runner or turn)

    def drop(self, turn: Turn, state: TurnState, words: str) -> None:
        """End a turn that is still waiting."""
        with self._store.transaction():
            self._store.turns.end(turn.id, state, time.time())
            if turn.message:
                self._bridge.outbox.revise(turn.message, Message(Rich(words)))
            self._store.after_commit(partial(self.finished, turn))

    def reload(self, turn_id: int) -> None:
        """A waiting turn has been changed in the store."""
        if turn_id in self.waiting and (turn := self._store.turns.get(turn_id)):
            self.waiting[turn_id] = turn

    def advance(self) -> None:
        """Start every turn that nothing stands in the way of."""
        passed: dict[str, Turn] = {}
        for turn in sorted(self.waiting.values(), key=lambda t: (not t.request.ahead, t.id)):
            directory = turn.conversation.directory
            if self._bridge.holds.until(turn.conversation.engine) or directory in passed:
                continue
            if self.closed or self._obstacle(turn, ()):
                passed[directory] = turn
            else:
                self.start(self.waiting.pop(turn.id))
        self.changed.fire()

    def announce(self, engine: str) -> None:
        """Say again why this engine's turns wait."""
        for turn in self.waiting.values():
            if turn.message and turn.conversation.engine == engine:
                obstacle = self._obstacle(turn, ()) or "it is behind an earlier turn"
                self._bridge.outbox.revise(turn.message, self._queued(turn, obstacle), urgent=False)

    def reserved(self, directory: str) -> bool:
        return self.closed or directory in self._reserved

    @asynccontextmanager
    async def reserve(self, directory: str, reason: str) -> AsyncIterator[None]:
        await self.changed.until(lambda: directory not in self._reserved)
        self._reserved[directory] = reason
        try:
            await self.changed.until(lambda: not self._works_in(directory))
            yield
        finally:
            del self._reserved[directory]
            self.advance()

    def _check(self, conversation: Conversation, request: Request) -> None:
        if len(request.text) > MAX_PROMPT:
            raise UserError(
                f"That prompt has more than {MAX_PROMPT:,} characters.", hint="Send it as a file."
            )
        if sum(t.conversation.id == conversation.id for t in self.waiting.values()) >= MAX_QUEUED:
            raise UserError(
                f"{MAX_QUEUED} messages are waiting in this conversation already.",
                hint="Send this one again later, or cancel some.",
            )

    def _admit(self, turn: Turn) -> None:
        self.waiting[turn.id] = turn
        self.advance()
        self._bridge.hooks.changed(turn)

    def _works_in(self, directory: str) -> bool:
        return any(r.turn.conversation.directory == directory for r in self.running.values())

    def _obstacle(self, turn: Turn, earlier: Iterable[Turn]) -> str | None:
        bridge, directory = self._bridge, turn.conversation.directory
        if hold := bridge.holds.describe(turn.conversation.engine):
            return hold
        if directory in self._reserved:
            return self._reserved[directory]
        here = (r.turn for r in self.running.values() if r.turn.conversation.directory == directory)
        if any(bridge.asks.holds(other.id) for other in here):
            return "an earlier turn has asked you something, so answer that first"
        if self._works_in(directory) or any(
            t.conversation.directory == directory and not bridge.holds.until(t.conversation.engine)
            for t in earlier
        ):
            return "it is behind an earlier turn"
        working = sum(not bridge.asks.holds(turn_id) for turn_id in self.running)
        if working >= bridge.settings.now.max_turns:
            return f"{working} turns are running, which is max_turns"
        return None

    def _acknowledge(self, turn: Turn, obstacle: str | None) -> Turn:
        request = turn.request
        if not request.shown:
            return turn
        post = self._bridge.outbox.post(
            request.place,
            self._queued(turn, obstacle) if obstacle else opening(turn),
            reply_to=request.reply_to,
            conversation=turn.conversation.id,
            turn=turn.id,
            urgent=False,
        )
        self._store.turns.set_message(turn.id, post)
        return replace(turn, message=post)

    def _queued(self, turn: Turn, obstacle: str) -> Message:
        conversation = turn.conversation
        buttons = [turn_button("Cancel", "cancel", turn)]
        if self._bridge.holds.until(conversation.engine):
            buttons.insert(0, turn_button("Try now", "now", turn))
        elif (
            self.runner_of(conversation)
            and turn.request.mode == "work"
            and "steer" in self._bridge.engine(conversation.engine).abilities
        ):
            buttons.insert(0, turn_button("Steer", "steer", turn))
        text = lines(f"queued · {obstacle}", footer(conversation.context, None))
        return Message(text, (tuple(buttons),), silent=True)
