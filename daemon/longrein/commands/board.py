"""/board: every worktree in one live message, with what needs the person first."""

import time
from contextlib import suppress
from functools import partial
from itertools import groupby

import anyio
from msgspec import Struct

from longrein.api.command import Command, Invocation
from longrein.api.errors import UserError
from longrein.api.messages import Button, Call
from longrein.api.text import Rich, bold, duration, join, lines, paragraphs, shorten
from longrein.api.turns import Hook
from longrein.api.work import Context, Turn
from longrein.commands.git import figures, removal, steps
from longrein.commands.git.figures import Figures
from longrein.commands.git.shared import Card, button, context_of, conversation_in, label, turner

PAGE = 10
_STATES = ("waiting for you", "failed", "ready to review", "running", "queued", "idle")
_LIVE_S = 86400  # after this a board has scrolled away, and edits to it are wasted
_GATHER_S = 0.3


class Row(Struct, frozen=True):
    context: Context
    state: str
    turn: Turn | None
    figures: Figures | None

    @property
    def since(self) -> float:
        turn = self.turn
        return (turn.ended_at or turn.started_at or turn.created_at) if turn else 0

    @property
    def details(self) -> Rich:
        turn = (self.turn.conversation.engine, _age(self.since)) if self.turn else ()
        return join(" · ", (*turn, str(self.figures or "")))


class Board(Command):
    id = "board"
    description = "All branches, and what each needs"
    slow = True

    async def run(self, use: Invocation) -> None:
        await self.resume(use, "page", "0")

    async def resume(self, use: Invocation, *args: str) -> None:
        if args[0] in ("page", "refresh"):
            page, rows = int(args[1]), _rows(use)
            sent = use.chat.show(*_board(rows, page))
            live = {"sent": sent.id, "page": page, "at": time.time()}
            use.memory("boards").set(str(use.chat.place), live)
            if use.message or args[0] == "refresh":
                use.jobs.background(partial(_refresh, use, [row.context for row in rows]))
            return
        context = context_of(args[1])
        if args[0] == "talk":
            conversation = conversation_in(use, context)
            use.scope.switch(conversation)
            use.chat.toast(f"Your next message goes to {conversation.engine} in {context}.")
            return
        await figures.measure_all(use, [context])
        if not (row := next((row for row in _rows(use) if row.context == context), None)):
            use.chat.toast("That worktree is gone.")
            return
        conversation = row.turn.conversation if row.turn else conversation_in(use, context)
        use.chat.send(*_actions(use, row), conversation=conversation)


class BoardHook(Hook):
    def __init__(self) -> None:
        self._due = False

    def changed(self, use: Invocation, turn: Turn) -> None:
        context = turn.conversation.context
        if (now := use.turns.get(turn.id)) and now.ended_at and now.run:
            use.jobs.background(partial(self._measure, use, context))
        if not self._due and use.memory("boards").items():
            self._due = True
            use.jobs.background(partial(self._redraw_soon, use))

    async def _measure(self, use: Invocation, context: Context) -> None:
        with suppress(UserError):  # It may be gone, or no repository.
            if any(step.changed for step in steps.load(use, context).done[-1:]):
                await _refresh(use, [context])

    async def _redraw_soon(self, use: Invocation) -> None:
        await anyio.sleep(_GATHER_S)
        self._due = False
        redraw(use)


def redraw(use: Invocation) -> None:
    """Bring each chat's latest board up to date."""
    boards, rows = use.memory("boards"), None
    for place, live in boards.items().items():
        if not (sent := use.chat.find(live["sent"])) or live["at"] + _LIVE_S < time.time():
            boards.set(place, None)
            continue
        rows = rows or _rows(use)
        if (card := _board(rows, live["page"])) != (sent.message.text, sent.message.buttons):
            sent.edit(*card)


async def _refresh(use: Invocation, contexts: list[Context]) -> None:
    for some in (contexts[:PAGE], contexts[PAGE:]):
        if some:
            await figures.measure_all(use, some)
            redraw(use)


def _rows(use: Invocation) -> list[Row]:
    git, projects = use.jobs.git, [project.alias for project in use.scope.projects()]
    turns: dict[Context, Turn | None] = {c: None for p in projects for c in git.worktrees(p)}
    for turn in use.turns.latest():
        context = turn.conversation.context
        if context in turns or (context.project in projects and not context.branch):
            turns[context] = turn
    for turn in sorted(use.turns.unfinished(), key=lambda t: (t.state == "running", -t.id)):
        turns[turn.conversation.context] = turn
    rows = []
    for context, latest in turns.items():
        known = figures.stored(use, context)
        rows.append(Row(context, _state(use, latest, known), latest, known))
    return sorted(rows, key=lambda row: (_STATES.index(row.state), -row.since))


def _state(use: Invocation, turn: Turn | None, known: Figures | None) -> str:
    if turn and turn.state == "running":
        return "waiting for you" if use.turns.activity(turn.conversation).asking else "running"
    if turn and turn.state == "queued":
        return "queued"
    if turn and turn.state in ("error", "interrupted"):
        return "failed"
    return "ready to review" if known and known.size.files and not known.spent else "idle"


def _board(rows: list[Row], page: int) -> Card:
    pages = -(-len(rows) // PAGE)
    page = max(0, min(page, pages - 1))
    shown, sections = rows[page * PAGE : (page + 1) * PAGE], []
    for state, alike in groupby(shown, lambda row: row.state):
        heading = bold(f"{state.capitalize()} ({sum(row.state == state for row in rows)})")
        sections.append(lines(heading, *(join(" · ", (str(r.context), r.details)) for r in alike)))
    opens = [button(label(str(r.context), 26), Board.id, "open", r.context) for r in shown]
    refresh = Button("Refresh", Call(Board.id, ("refresh", str(page))))
    keyboard = [tuple(opens[at : at + 2]) for at in range(0, len(opens), 2)]
    keyboard.append((*turner(Board.id, ("page",), page, pages), refresh))
    empty = Rich("Nothing is in flight. A prompt that begins with @name starts a branch.")
    return paragraphs(*sections) or empty, tuple(keyboard)


def _actions(use: Invocation, row: Row) -> Card:
    """A reply to this card goes to the worktree's agent."""
    context, turn, checkout = row.context, row.turn, use.jobs.git.checkout(row.context)
    shown = use.chat.find(turn.message) if turn and turn.message and not turn.ended_at else None
    first, second = [], [button("Talk here", Board.id, "talk", context)]
    if checkout:
        first.append(button("Diff", "diff", "open", context, "branch"))
        if not shown and (done := steps.load(use, context).done):
            first.append(button("Undo", "undo", "back", context, str(done[-1].turn)))
        if checkout.linked:
            first.append(button("Land", "land", "open", context))
            second.append(button("Remove", "branches", "remove", context))
        second.insert(1, button("Push", "push", "branch", context))
    text = paragraphs(
        lines(bold(f"{context} · {row.state}"), row.details),
        lines(f"“{shorten(turn.request.text, 200)}”", shorten(turn.error, 300)) if turn else None,
        removal.unlanded(row.figures) if row.figures else None,
    )
    keyboard = (*(shown.message.buttons if shown else ()), tuple(first), tuple(second))
    return text, tuple(buttons for buttons in keyboard if buttons)


def _age(since: float) -> str:
    """Coarse, because a board is redrawn only when something happens."""
    age_s = time.time() - since
    if age_s >= 86400:
        return f"{age_s // 86400:.0f}d"
    return duration(age_s).split()[0] if age_s >= 60 else "now"
