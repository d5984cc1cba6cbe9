"""A checkpoint on each side of a turn, and the buttons under one that changed something."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from longrein.api.command import Invocation
from longrein.api.text import Rich, shorten
from longrein.api.turns import Addition, Hook
from longrein.api.work import Context, Conversation, Turn
from longrein.commands.git import snapshots, steps
from longrein.commands.git.shared import button, existing

_PRUNE_EVERY = 10  # turns


class Checkpoints(Hook):
    def __init__(self) -> None:
        self._unprompted: dict[str, Conversation] = {}  # by directory

    async def prepare(self, use: Invocation, turn: Turn, report: Callable[[str], None]) -> None:
        """By the time of the checkpoint, the engine may have given the conversation a token."""
        self._unprompted[turn.conversation.directory] = turn.conversation
        if (rewound := use.memory("rewound")).get(key := str(turn.conversation.context)):
            rewound.set(key, None)

    async def before_tools(self, use: Invocation, turn: Turn) -> None:
        conversation = self._unprompted.pop(turn.conversation.directory, turn.conversation)
        context = conversation.context
        if turn.request.mode == "compact" or not use.jobs.git.checkout(context):
            return
        known = steps.load(use, context)
        taken = known.open or next(reversed(known.done), None)
        if taken and any(other.id == taken.turn for other in use.turns.unfinished()):
            return  # This turn before a restart, or the one beside which it began by itself.
        before, _ = await snapshots.take(use.jobs.git, context)
        known = steps.load(use, context)
        known.open = steps.Step(
            turn=turn.id,
            prompt=shorten(turn.request.text, 80),
            at=time.time(),
            conversation=conversation,
            mark="".join(earlier.mark for earlier in use.turns.recent(conversation)),
            before=before,
            after=before,
        )
        steps.save(use, context, known)

    async def after(self, use: Invocation, turn: Turn) -> Addition:
        context, git = turn.conversation.context, use.jobs.git
        if not git.checkout(context):
            return Addition()
        known = steps.load(use, context)
        if known.done and known.done[-1].turn == turn.id:  # An earlier daemon got this far.
            return _offer(use, context, known.done[-1])
        if not (step := known.open) or step.turn != turn.id:
            return Addition()
        if turn.acted:
            after, size = await snapshots.take(git, context, step.before)
            step = replace(step, after=after, size=size)
        if step.prompt or step.changed:
            known.done.append(step)
        if step.prompt:  # Only the person gives up the chance to redo.
            known.undone = []
        known.open, known.taken = None, known.taken + 1
        steps.save(use, context, known)
        if known.taken % _PRUNE_EVERY == 0:
            kept = [side for one in known.done + known.undone for side in (one.before, one.after)]
            use.jobs.background(partial(snapshots.prune, git, context, kept))
        return _offer(use, context, step)


def _offer(use: Invocation, context: Context, step: steps.Step) -> Addition:
    if not step.changed:
        return Addition()
    what = f"turn {step.turn}" if step.size.files else "branch"
    row = [
        button("Diff", "diff", "open", context, what),
        button("Undo", "undo", "back", context, str(step.turn)),
    ]
    if existing(use, context).linked:
        row.append(button("Land", "land", "open", context))
    text = str(step.size) if step.size.files else "Only the commits changed."
    return Addition(Rich(text), (tuple(row),))
