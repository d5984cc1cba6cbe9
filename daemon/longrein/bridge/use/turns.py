"""`api.turns`, on the queue."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from longrein.api.inputs import StopTask
from longrein.api.messages import Keyboard
from longrein.api.work import Activity, Context, Conversation, Turn
from longrein.bridge.origin import Origin

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class UseTurns:
    def __init__(self, bridge: Bridge, origin: Origin) -> None:
        self._bridge, self._origin, self._queue = bridge, origin, bridge.queue
        self._turns = bridge.store.turns

    def submit(
        self,
        conversation: Conversation,
        text: str,
        *,
        mode: Literal["work", "plan", "compact"] = "work",
        typed: bool = True,
        shown: bool = True,
    ) -> Turn:
        request = replace(self._origin.request(text), mode=mode, typed=typed, shown=shown)
        return self._queue.submit(conversation, request)

    async def wait(self, turn: Turn) -> Turn:
        await self._queue.changed.until(lambda: not self._queue.has(turn.id))
        return self._turns.get(turn.id) or turn

    def get(self, turn_id: int) -> Turn | None:
        return self._turns.get(turn_id)

    def addressed(self) -> Turn | None:
        post, message = self._origin.about, self._origin.message
        if not post and message and message.reply_to:
            post = self._bridge.store.outbox.answering(message.place, message.reply_to)
        return self._turns.get(post.turn) if post and post.turn else None

    def recent(self, conversation: Conversation, limit: int = 1) -> list[Turn]:
        return self._turns.recent(conversation, limit)

    def latest(self) -> list[Turn]:
        return self._turns.latest()

    def unfinished(self) -> list[Turn]:
        return self._queue.unfinished()

    def activity(self, conversation: Conversation) -> Activity:
        own = [turn for turn in self.unfinished() if turn.conversation.id == conversation.id]
        running = next((turn for turn in own if turn.state == "running"), None)
        agent = self._bridge.pool.of(conversation)
        return Activity(
            running=running,
            asking=bool(running and self._bridge.asks.holds(running.id)),
            queued=tuple(turn for turn in own if turn.state == "queued"),
            tasks=agent.tasks if agent else (),
            warm=bool(agent),
        )

    def cancel(self, turn: Turn) -> bool:
        return self._queue.cancel(turn.id)

    def stop_task(self, conversation: Conversation, task_id: str) -> None:
        if agent := self._bridge.pool.of(conversation):
            agent.tell(StopTask(task_id))

    def plan(self, conversation: Conversation) -> str | None:
        plan: str | None = self._bridge.store.space("plans").get(str(conversation.id))
        return plan

    def plan_buttons(self, conversation: Conversation) -> Keyboard:
        runner = self._queue.runner_of(conversation)
        return self._bridge.asks.plan_buttons(runner.turn.id) if runner else ()

    def tell(self, conversation: Conversation, text: str) -> None:
        told, key = self._bridge.store.space("told"), str(conversation.id)
        told.set(key, [*told.get(key, []), text])

    def warm(self, conversation: Conversation) -> None:
        self._bridge.pool.warm(conversation, self._origin.place)

    @asynccontextmanager
    async def exclusive(
        self, context: Context, reason: str, *, cold: bool = False
    ) -> AsyncIterator[None]:
        directory = str(self._bridge.projects.worktree(context).path)
        async with self._queue.reserve(directory, reason):
            if cold:
                await self._bridge.pool.clear(directory)
            yield
