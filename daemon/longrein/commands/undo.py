"""/undo: files, commits and conversation go back together, and forward again."""

from itertools import dropwhile

import anyio

from longrein.api.command import Command, Invocation
from longrein.api.errors import UserError
from longrein.api.text import Rich, bold, count, lines, paragraphs
from longrein.api.work import Context, Conversation
from longrein.commands.git import overview, snapshots, steps
from longrein.commands.git.shared import aim, busy, button, context_of, listed, output, script
from longrein.commands.git.snapshots import Restored
from longrein.commands.git.steps import Step, Steps


class Undo(Command):
    id = "undo"
    description = "Take back the last turn"

    async def run(self, use: Invocation) -> None:
        context, args = aim(use)
        if args not in ("", "redo"):
            raise UserError("/undo does not take that.", hint="Usage: /undo [@branch] [redo]")
        replied = use.turns.addressed()
        turn = str(replied.id) if replied and not args else ""
        await self.resume(use, "forward" if args else "back", str(context), turn)

    async def resume(self, use: Invocation, *args: str) -> None:
        verb, context, turn = args[0], context_of(args[1]), args[2]
        if busy(use, context):
            raise UserError(f"A turn is under way in {context}.", hint="Stop it or wait for it.")
        async with use.turns.exclusive(context, "an undo is under way"):
            known = steps.load(use, context)
            with anyio.CancelScope(shield=True):  # Files, commits and conversation go together.
                if verb == "forward":
                    await self._forward(use, context, known, turn)
                else:
                    await self._back(use, context, known, turn, agreed=args[3:])
        use.jobs.background(lambda: overview.refresh(use, [context]))

    async def _back(
        self, use: Invocation, context: Context, known: Steps, turn: str, agreed: tuple[str, ...]
    ) -> None:
        numbers = [str(step.turn) for step in known.done]
        if not numbers or (turn and turn not in numbers):
            raise UserError(
                "That turn is undone already, or too old." if turn else "There is nothing to undo.",
                hint=f"A worktree's last {steps.MAX_STEPS} turns are kept, for two weeks.",
            )
        chosen = known.done[numbers.index(turn) if turn else -1 :]
        if len(chosen) > 1 and agreed != (numbers[-1],):
            said = f"Undoing that also takes back the {count(len(chosen) - 1, 'turn')} after it:"
            label = f"Undo {len(chosen)} turns"
            go = button(label, self.id, "back", context, turn, numbers[-1], once=True)
            use.chat.send(lines(said, listed([step.name for step in chosen[1:]])), ((go,),))
            return
        outcomes, first = [], chosen[0]
        if first.before.head and any(step.changed for step in chosen):
            args = (f"@{first.at:.3f}", first.before.ref, chosen[-1].after.head)
            left = await use.jobs.run(context, ["sh", "-ec", script("abandon"), "sh", *args])
            output(left, "give up an unfinished merge")
        for step in reversed(chosen):
            outcomes.append(await _restore(use, context, step, back=True))
            known.undone.append(known.done.pop())
            steps.save(use, context, known)
        # Each conversation goes back to before its first undone turn; the earliest ends up current.
        firsts = {step.conversation.id: step for step in reversed(chosen)}
        for step in (step for step in reversed(chosen) if firsts[step.conversation.id] is step):
            conversation, said = await _rewind(use, step)
            use.scope.switch(conversation)
        self._report(use, known, "Undone", chosen, outcomes, conversation, said)

    async def _forward(self, use: Invocation, context: Context, known: Steps, turn: str) -> None:
        if not known.undone or turn not in ("", str(known.undone[-1].turn)):
            raise UserError("There is nothing to redo.", hint="A new turn ends the chance to.")
        step = known.undone[-1]
        outcome = await _restore(use, context, step, back=False)
        known.done.append(known.undone.pop())
        steps.save(use, context, known)
        conversation, said = _wind_on(use, step), "The conversation has that turn again."
        use.scope.switch(conversation)
        self._report(use, known, "Redone", [step], [outcome], conversation, said)

    def _report(
        self,
        use: Invocation,
        known: Steps,
        verb: str,
        chosen: list[Step],
        outcomes: list[Restored],
        conversation: Conversation,
        said: str,
    ) -> None:
        context = conversation.context
        use.memory("rewound").set(str(context), conversation)
        merged = sorted({name for outcome in outcomes for name in outcome.merged})
        kept = sorted({name for outcome in outcomes for name in outcome.kept})
        notes = [
            lines("Your later edits are merged in:", listed(merged)) if merged else Rich(),
            lines("Changed since, so left as they are:", listed(kept)) if kept else Rich(),
        ]
        if any(outcome.commits_stay for outcome in outcomes):
            notes.append(Rich("The branch has moved since, so its commits stay."))
        row = []
        if known.undone:
            row.append(button("Redo", self.id, "forward", context, str(known.undone[-1].turn)))
        if known.done:
            row.append(button("Undo more", self.id, "back", context, str(known.done[-1].turn)))
        turns = (f"{s.name} · {s.size if s.size.files else 'no files'}" for s in chosen)
        text = paragraphs(lines(bold(f"{verb} in {context}"), *turns, said), *notes)
        use.chat.send(text, (tuple(row),), conversation=conversation)


async def _restore(use: Invocation, context: Context, step: Step, *, back: bool) -> Restored:
    if step.before == step.after:
        return Restored([], [], commits_stay=False)
    start, goal = (step.after, step.before) if back else (step.before, step.after)
    return await snapshots.restore(use.jobs.git, context, start, goal, back=back)


def _now(use: Invocation, step: Step) -> Conversation:
    turn = use.turns.get(step.turn)
    return turn.conversation if turn else step.conversation


def _forks(use: Invocation, conversation: Conversation) -> bool:
    return "fork" in use.scope.engine(conversation.engine).abilities


def _rewinds(use: Invocation, step: Step) -> bool:
    was = step.conversation
    return not was.token or bool((was.fork_at or step.mark) and _forks(use, was))


def _wind_on(use: Invocation, step: Step) -> Conversation:
    """A conversation that ends with the step, or else the same one, told of the redo."""
    now, turn = _now(use, step), use.turns.get(step.turn)
    use.turns.tell(now, f"The user has restored your turn {step.name}.")
    forks = _rewinds(use, step) and _forks(use, now)
    if forks and turn and turn.mark and use.turns.recent(now)[0].id != turn.id:
        return use.scope.begin(now.context, now.engine, token=now.token, fork_at=turn.mark)
    return now


async def _rewind(use: Invocation, step: Step) -> tuple[Conversation, str]:
    """A conversation that knows nothing of the step, or else the same one.

    That one is told in any case, since a reply to one of its answers goes on with it.
    """
    was, now = step.conversation, _now(use, step)
    use.turns.tell(
        now,
        f"The user has undone your turn {step.name} and any after it:"
        " files and commits are as they were before. Read files again before you rely on them.",
    )
    if not _rewinds(use, step):
        return now, f"{was.engine} cannot rewind here, so it will be told with your next message."
    fork_at = (was.fork_at or await _mark_before(use, step)) if was.token else None
    rewound = use.scope.begin(was.context, was.engine, token=was.token, fork_at=fork_at)
    return rewound, "The conversation is rewound to match."


async def _mark_before(use: Invocation, step: Step) -> str:
    """The end of the chat's previous turn, or of what was said in a terminal after that."""
    turn, said = use.turns.get(step.turn), await use.history.said(step.conversation)
    prompt, mark = turn.request.text.strip() if turn else "", step.mark
    for one in dropwhile(lambda one: one.mark != step.mark, said):
        if one.role == "user" and prompt in one.text:
            return mark
        mark = one.mark or mark
    return step.mark
