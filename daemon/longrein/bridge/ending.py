"""The end of a turn: its outcome and its final message are stored together."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio
from msgspec.structs import replace

from longrein.api.engine import Engine
from longrein.api.errors import UserError
from longrein.api.events import Completed, Text
from longrein.api.messages import Keyboard, Message
from longrein.api.text import Rich, duration, join, paragraphs
from longrein.api.turns import Addition
from longrein.api.work import Conversation, Outcome, Turn
from longrein.bridge.agent import Agent
from longrein.bridge.failures import explain
from longrein.bridge.holds import UNKNOWN_S, moment
from longrein.bridge.turn_buttons import turn_button
from longrein.bridge.waiting import persist
from longrein.core.view import TurnView, footer
from longrein.host.run import Exit

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

_IN_A_THREAD = 8000  # characters of answer; rendering more would hold up other chats


def ask_prefix(turn: Turn) -> str:
    return f"turn:{turn.id}:"


def foot(bridge: Bridge, conversation: Conversation) -> Rich:
    line = None
    with suppress(UserError):
        line = bridge.history.resume_line(conversation)
    return footer(
        conversation.context, line if bridge.settings.now.telegram.show_resume_line else None
    )


def crash(engine: Engine, ended: Exit) -> str:
    said = f"{engine.title} exited with status {ended.status} before it had finished."
    parts = (ended.reason or said, ended.stderr.strip()[-1500:], "Send a message to go on.")
    return "\n".join(part for part in parts if part)


async def conclude(
    bridge: Bridge,
    turn: Turn,
    agent: Agent | None,
    view: TurnView,
    end: Completed,
    outcome: Outcome,
    elapsed_s: float,
) -> None:
    engine, streamed = turn.conversation.engine, bool(view.answer.size)
    if not streamed:
        compacted = end.ok and turn.request.mode == "compact"
        view.add(Text(end.answer or "The conversation was compacted." * compacted))
    if end.cause == "limit":
        end = replace(end, resets_at=end.resets_at or time.time() + UNKNOWN_S)
    remedy, added = _remedy(bridge, turn, end, outcome), Addition()
    if agent and turn.state == "running":
        try:
            view.note(*await bridge.host.views.settle(agent.worktree))
        except Exception as error:
            view.note(explain(error))
        added = await bridge.hooks.after(replace(turn, state=outcome, mark=end.mark, acted=view.acted))
    with suppress(UserError):
        project = bridge.projects.get(turn.conversation.context.project)
        view.note(*filter(None, [bridge.host.warning(project)]))
    context = end.usage.context is not None and f"{end.usage.context:.1%} context"
    render = partial(
        view.final,
        join(" · ", (outcome, engine, context or None, duration(elapsed_s))).text,
        after=paragraphs(remedy.text, added.text),
        foot=foot(bridge, turn.conversation),
        limits=bridge.outbox.limits(turn.request.place),
        done=outcome == "done",
    )
    final = render() if view.answer.size < _IN_A_THREAD else await anyio.to_thread.run_sync(render)
    messages = [Message(part, silent=number > 0) for number, part in enumerate(final.parts)]
    messages[-1] = replace(messages[-1], buttons=remedy.buttons + added.buttons)
    if final.file and turn.request.shown:
        write = partial(bridge.outbox.document, "answer.md", final.file.encode())
        document = await persist(write)
        messages.append(Message(foot(bridge, turn.conversation), document=document, silent=True))

    def store() -> None:
        with bridge.store.transaction():
            bridge.store.turns.end(
                turn.id,
                outcome,
                time.time(),
                answer="" if turn.request.shown else view.answer.whole(),
                error=remedy.text.text,
                mark=end.mark,
                run_offset=agent.offset if agent else 0,
            )
            bridge.asks.forget(ask_prefix(turn))
            if turn.request.shown:
                first = _post(bridge, turn, messages)
                if view.answer.size and turn.request.text:
                    bridge.store.after_commit(
                        partial(bridge.time_first_text, turn, first, last=True)
                    )
            if end.cause == "limit":
                bridge.holds.set(engine, end.resets_at)
                bridge.store.after_commit(partial(bridge.queue.announce, engine))

    await persist(store)
    metrics = bridge.metrics
    metrics.turns.labels(engine, outcome).inc()
    metrics.turn_seconds.observe(elapsed_s)
    metrics.tokens.labels(engine, "input").inc(end.usage.input_tokens)
    metrics.tokens.labels(engine, "output").inc(end.usage.output_tokens)


def _post(bridge: Bridge, turn: Turn, messages: list[Message]) -> int:
    """A new message notifies the person, which an edit does not. Returns the first."""
    posts: list[int] = []
    for message in messages:
        if turn.message and not posts and not bridge.settings.now.telegram.final_notify:
            bridge.outbox.revise(turn.message, message)
            posts.append(turn.message)
        else:
            request, conversation = turn.request, turn.conversation.id
            post = partial(bridge.outbox.post, conversation=conversation, turn=turn.id)
            posts.append(post(request.place, message, reply_to=request.reply_to))
    if turn.message and turn.message not in posts:
        bridge.outbox.delete(turn.message)
    return posts[0]


def _remedy(bridge: Bridge, turn: Turn, end: Completed, outcome: Outcome) -> Addition:
    """What went wrong, and buttons for what can be done about it."""
    engine = turn.conversation.engine

    def offer(text: str, *buttons: tuple[str, ...]) -> Addition:
        rows: Keyboard = tuple(
            (turn_button(label, verb, turn, *args, once=True),) for label, verb, *args in buttons
        )
        return Addition(join("\n", (text, end.error if end.cause else "")), rows)

    if outcome == "done":
        return Addition()
    if outcome == "cancelled":
        waiting = bridge.queue.waiting.values()
        more = any(other.conversation.id == turn.conversation.id for other in waiting)
        return Addition(Rich("" if more else "Stopped. What should it do instead?"))
    if outcome == "interrupted":
        return offer("This turn was cut off when longrein stopped.", ("Continue", "continue"))
    if end.cause == "login":
        text = f"{engine} is not logged in, or its login has expired."
        return offer(f"{text} Run `longrein login {engine}`, then tap Retry.", ("Retry", "retry"))
    if end.cause == "session":
        text = f"{engine} no longer has this conversation."
        return offer(text, ("Run it in a new conversation", "fresh"))
    if end.cause == "limit" and end.resets_at:
        others = [info.id for info in bridge.engines() if info.id != engine and not info.problem]
        return offer(
            f"{engine} has reached its usage limit. Its turns wait until {moment(end.resets_at)}.",
            ("Continue then", "continue"),
            *((f"Continue on {other}", "switch", other) for other in others),
        )
    retry = [("Retry", "retry")] if turn.request.text else []
    return offer(end.error[-3000:] or f"{engine} failed without saying why.", *retry)
