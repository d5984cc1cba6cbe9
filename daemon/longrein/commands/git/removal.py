"""Removing a worktree, its branch and its topic. Unlanded work goes only by name."""

from longrein.api.command import Invocation
from longrein.api.text import Rich, lines, paragraphs
from longrein.api.work import Context
from longrein.commands.git.figures import Figures, measure, unlanded
from longrein.commands.git.overview import redraw
from longrein.commands.git.shared import Card, busy, button, existing

_DELETE = """
[ "$(git rev-parse -q --verify "refs/heads/$1")" != "$2" ] || git branch -q -D -- "$1"
"""


async def remove(
    use: Invocation, context: Context, *, agreed: str = "", keep_branch: bool = False
) -> Card:
    """Says what was done, or asks. `agreed` is the fingerprint of work that the person gave up."""
    git = use.jobs.git
    if not context.branch or not (checkout := existing(use, context)).linked:
        return Rich(f"{context} is the project's own checkout, so it stays."), ()
    if busy(use, context):
        again = button("Remove it now", "branches", "remove", context)
        return Rich(f"{context} has a turn under way or waiting, so it stays."), ((again,),)
    async with use.turns.exclusive(context, "its worktree is being removed", cold=True):
        figures = await measure(use, context)
        if not figures.spent and agreed != figures.fingerprint:
            return _question(context, figures)
        notes = await git.remove(context)
        if not keep_branch and context.branch != figures.base:
            root = Context(context.project)
            deleted = await git.change(root, _DELETE, context.branch, figures.own)
            notes += [f"Its branch stays: {deleted.complaint}"] if deleted.status else []
    use.memory("checkpoints").set(checkout.path, None)
    for space in ("figures", "pulls", "ready", "rewound"):
        use.memory(space).set(str(context), None)
    redraw(use)
    notes += await use.rooms.close_topics(context)
    return lines(f"Removed {context}{', but not its branch' * keep_branch}.", *notes), ()


def _question(context: Context, figures: Figures) -> Card:
    choices = [("Delete all of it", "delete")]
    if not figures.merged and figures.head == figures.own:
        choices.insert(0, ("Remove it, but keep the commits", "shelve"))
    rows = [
        (button(label, "branches", verb, context, figures.fingerprint, once=True),)
        for label, verb in choices
    ]
    rows.append((button("Keep it", "board", "open", context),))
    return paragraphs(f"Removing {context} would lose work.", unlanded(figures)), tuple(rows)
