"""Recording a worktree, and putting back what changed between two records."""

import re

from msgspec import Struct

from longrein.api.repositories import Repositories
from longrein.api.text import count
from longrein.api.work import Context
from longrein.commands.git.shared import output, records, script

_MOVE = """
ref=$1 head=$2 was=$3 switched=$4
if [ -n "$switched" ] && [ -n "$ref" ]; then
    [ "$(git rev-parse -q --verify "$ref")" = "$head" ] || { echo "$ref has moved" >&2; exit 1; }
    git symbolic-ref -m 'longrein: undo' HEAD "$ref"
elif [ -n "$switched" ]; then git update-ref -m 'longrein: undo' --no-deref HEAD "$head"
elif [ -z "$head" ] && [ -n "$was" ]; then git update-ref -m 'longrein: undo' -d "$ref" "$was"
elif [ "$head" != "$was" ]; then git update-ref -m 'longrein: undo' HEAD "$head" "$was"
fi
git update-index -z --index-info
"""


class Snapshot(Struct, frozen=True):
    tree: str  # of every file that is not ignored
    staged: str  # the index as a tree; empty while it has conflicts
    head: str  # empty before the first commit
    ref: str  # empty if HEAD is detached


class Size(Struct, frozen=True):
    files: int = 0
    added: int = 0
    removed: int = 0

    @classmethod
    def read(cls, shortstat: str) -> "Size":
        found = (re.search(rf"(\d+) {word}", shortstat) for word in ("file", "insert", "delet"))
        return cls(*(int(match[1]) if match else 0 for match in found))

    @property
    def lines(self) -> str:
        return f"+{self.added:,} -{self.removed:,}"

    def __str__(self) -> str:
        return f"{count(self.files, 'file')} changed · {self.lines}"


class Restored(Struct, frozen=True):
    merged: list[str]  # edited since: they have both that edit and the restoration
    kept: list[str]  # edited since, and left as they are
    commits_stay: bool  # because somebody has committed since


async def take(
    git: Repositories, context: Context, since: Snapshot | None = None
) -> tuple[Snapshot, Size]:
    """With `since`, the snapshot ends a turn, and the size is that of the turn's changes."""
    result = await git.keep(context, script("store", "snapshot"), since.tree if since else "")
    found = records(output(result, "take a checkpoint", "This turn cannot be undone."))
    snapshot = Snapshot(*(found[name][0] for name in Snapshot.__struct_fields__))
    return snapshot, Size.read("".join(found.get("size", ())))


async def restore(
    git: Repositories, context: Context, start: Snapshot, goal: Snapshot, *, back: bool
) -> Restored:
    """Change files, commits and index from `start` to `goal`, around whatever came since."""
    args = (start.tree, goal.tree, start.staged, goal.staged, "yes" * back)
    result = await git.keep(context, script("store", "restore"), *args, write=True)
    found = records(printed := output(result, "put the files back"))
    now, here, there = (*found["head"], *found["ref"]), *((s.head, s.ref) for s in (start, goal))
    entries = b"".join(r[6:] + b"\0" for r in printed.split(b"\0") if r.startswith(b"index "))
    if now == here and (here != there or entries):
        move = (goal.ref, goal.head, start.head, "yes" * (start.ref != goal.ref))
        moved = await git.change(context, _MOVE, *move, stdin=entries)
        output(moved, "move the branch, though the files are back")
    stay = here != there and now not in (here, there)
    return Restored(found.get("merged", []), found.get("kept", []), stay)


async def prune(git: Repositories, context: Context, kept: list[Snapshot]) -> None:
    """Free what only other snapshots need, but nothing that a turn may just be writing."""
    trees = {tree for snapshot in kept for tree in (snapshot.tree, snapshot.staged) if tree}
    await git.keep(context, script("store") + 'git prune --expire=1.hour.ago -- "$@"', *trees)
