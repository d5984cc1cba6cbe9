"""/resume and /rewind, and the hook that shares transcripts with the terminal."""

import time
from collections.abc import Callable

from longrein.api.command import Command, Invocation
from longrein.api.errors import UserError
from longrein.api.history import Past, Said
from longrein.api.messages import Button, Call, Keyboard
from longrein.api.text import bold, code, count, join, lines, paragraphs, shorten
from longrein.api.turns import Addition, Hook
from longrein.api.work import Context, Conversation, Turn

_CONVERSATIONS_A_PAGE, _TITLE = 6, 40
_MESSAGES_A_PAGE, _TEXT = 4, 500
_AGES = ((86400, "d"), (3600, "h"), (60, "m"))


class Resume(Command):
    id = "resume"
    description = "Go on with an earlier conversation, a terminal's too"

    async def run(self, use: Invocation) -> None:
        if use.args.strip():
            raise UserError("Usage: /resume", hint="To resume by id, send the resume line itself.")
        await self.resume(use)

    async def resume(self, use: Invocation, *args: str) -> None:
        match args:
            case ("pick", engine, token, project, branch, at, title):
                _pick(use, Context(project, branch or None), engine, token, float(at), title)
            case ("latest", project):
                if not (found := await use.history.past(project)):
                    await _list(use, project, 0)
                for past in found:
                    await self.resume(use, *_picking(past).args)
            case ("page", project, start):
                await _list(use, project, int(start))
            case _:
                if not (context := use.scope.context()):
                    raise UserError("No project is chosen here.", hint="Pick one with /projects.")
                await _list(use, context.project, 0)


async def _list(use: Invocation, project: str, start: int) -> None:
    found = await use.history.past(project, start, _CONVERSATIONS_A_PAGE + 1)
    page = list(enumerate(found[:_CONVERSATIONS_A_PAGE], start + 1))
    if not page and not start:
        use.chat.show(f"{project} has no conversations yet. Send a message to begin one.")
        return
    rows = (lines(bold(f"{n}. {_title(past)}"), _facts(past)) for n, past in page)
    picks = tuple((Button(f"{n}. {_title(past)}", _picking(past)),) for n, past in page)
    turning = _turning(
        Call("resume", ("page", project)),
        ("‹ Newer", max(0, start - _CONVERSATIONS_A_PAGE) if start else None),
        ("Older ›", start + len(page) if len(found) > len(page) else None),
    )
    use.chat.show(paragraphs(f"Conversations in {project}", *rows), picks + turning)


def _title(past: Past) -> str:
    return shorten(past.title, _TITLE) or "(no text)"


def _facts(past: Past) -> str:
    age_s = time.time() - past.at
    age = next((f"{int(age_s // s)}{unit} ago" for s, unit in _AGES if age_s >= s), "just now")
    branch = past.context.branch and f"@{past.context.branch}"
    return join(" · ", (past.engine, branch, age, count(past.messages, "message"))).text


def _picking(past: Past) -> Call:
    where = past.context.project, past.context.branch or ""
    return Call("resume", ("pick", past.engine, past.token, *where, str(past.at), _title(past)))


def _pick(
    use: Invocation, context: Context, engine: str, token: str, at: float, title: str
) -> None:
    conversation = use.scope.begin(context, engine, token=token)
    use.scope.switch(conversation)
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(at))
    text = lines(
        "Resumed " + bold(title),
        f"{engine} · last used {when}",
        "Your next message continues it.",
        code(f"ctx: {conversation.context}"),
    )
    use.chat.show(text)


def _turning(call: Call, *pages: tuple[str, int | None]) -> Keyboard:
    row = tuple(
        Button(label, Call(call.command, (*call.args, str(at))))
        for label, at in pages
        if at is not None
    )
    return (row,) if row else ()


class Rewind(Command):
    id = "rewind"
    description = "Go back to an earlier answer, in a copy of the conversation"

    async def run(self, use: Invocation) -> None:
        if use.args.strip():
            raise UserError("Usage: /rewind", hint="Then tap the answer to go back to.")
        conversation = use.scope.conversation()
        if not conversation or not conversation.token:
            raise UserError("There is no conversation to rewind.", hint="Pick one with /resume.")
        engine = use.scope.engine(conversation.engine)
        if "fork" not in engine.abilities:
            raise UserError(
                f"{engine.title} cannot go back to an earlier message.",
                hint="/new begins afresh, and /undo puts the files back.",
            )
        await _show(use, conversation, None)

    async def resume(self, use: Invocation, *args: str) -> None:
        verb, project, branch, engine, token, *rest = args
        context = Context(project, branch or None)
        if verb == "page":
            await _show(use, use.scope.begin(context, engine, token=token), int(rest[0]))
            return
        mark, number = rest
        use.scope.switch(use.scope.begin(context, engine, token=token, fork_at=mark))
        text = lines(
            f"Rewound to message {number}. Your next message goes on from there, in a copy.",
            "The original is in /resume, and no file has changed.",
            code(f"ctx: {context}"),
        )
        use.chat.show(text)


async def _show(use: Invocation, conversation: Conversation, end: int | None) -> None:
    """The messages up to number `end`, by default the last."""
    said = await use.history.said(conversation)
    if not said:
        raise UserError("Nothing is on record of this conversation.", hint="See /resume.")
    end = min(end or len(said), len(said))
    start = max(0, end - _MESSAGES_A_PAGE)
    page, context = list(enumerate(said[start:end], start + 1)), conversation.context
    which = context.project, context.branch or "", conversation.engine, conversation.token or ""

    def speaker(one: Said) -> str:
        return "you" if one.role == "user" else conversation.engine

    rows = (lines(bold(f"{n}. {speaker(one)}"), shorten(one.text, _TEXT)) for n, one in page)
    forks = tuple(
        Button(f"Back to {n}", Call("rewind", ("fork", *which, one.mark, str(n))))
        for n, one in page
        if one.mark
    )
    turning = _turning(
        Call("rewind", ("page", *which)),
        ("‹ Earlier", start or None),
        ("Later ›", end + _MESSAGES_A_PAGE if end < len(said) else None),
    )
    text = paragraphs(f"Messages {start + 1} to {end} of {len(said)}", *rows)
    use.chat.show(text, ((forks,) if forks else ()) + turning)


class Transcripts(Hook):
    async def prepare(self, use: Invocation, turn: Turn, report: Callable[[str], None]) -> None:
        await use.history.fetch(turn.conversation, report)

    async def after(self, use: Invocation, turn: Turn) -> Addition:
        use.history.publish(turn)
        return Addition()
