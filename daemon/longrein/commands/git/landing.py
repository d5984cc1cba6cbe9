"""Git's part in landing a branch. Whatever a decision rests on is read from the real repository."""

import anyio
from msgspec import Struct

from longrein.api.command import Invocation
from longrein.api.errors import UserError
from longrein.api.text import shorten
from longrein.api.work import Context
from longrein.commands.git import steps
from longrein.commands.git.figures import configured_base
from longrein.commands.git.shared import existing, output, records, script
from longrein.commands.git.snapshots import Size

_SURVEY = r"""
find_base
printf 'base %s\0head %s\0here %s\0' "$base" "$head" "${here#refs/heads/}"
printf 'local %s\0' "$(git rev-parse -q --verify "refs/heads/$base")"
printf 'remote %s\0' "$(git rev-parse -q --verify "refs/remotes/origin/$base")"
[ -n "$1" ] && [ -n "$head" ] || exit 0
for tip in "${tips[@]}"; do git merge-base --is-ancestor "$tip" "$head" || printf 'behind \0'; done
fork=$(fork_point)
git log -z --reverse --no-merges --format='commit %s' "$head" --not "${tips[@]}" --
printf 'size %s\0' "$(git diff -M --shortstat "$fork" "$head" --)"
git diff -z -M --name-only "$fork" "$head" -- | sed -z 's/^/file /'
git diff -z --name-only -G'^<<<<<<< ' "$fork" "$head" -- | sed -z 's/^/marked /'
printf 'unpushed %s\0' "$(git rev-list --count "origin/$base..$base" -- 2>/dev/null)"
git diff -z --name-only --no-renames "$head" -- | sed -z 's/^/edited /'
git ls-files -zo --exclude-standard | sed -z 's/^/untracked /'
"""
# Where the base $1 is checked out, and what it will become: $3, or with a message $4 its squash.
_PLAN = r"""
base=$1 was=$2 commit=$3 message=$4
shift 4
[ "$(git rev-parse -q --verify "refs/heads/$base")" = "$was" ] || exit 0
if grep -qsxF "refs/heads/$base" "$COMMON"/{,worktrees/*/}rebase-*/head-name; then
    echo "it is being rebased" >&2; exit 1
fi
if [ -n "$message" ]; then
    parents=$(git merge-base --independent "$@" | sed 's/^/-p /')
    commit=$(git commit-tree --no-gpg-sign $parents -m "$message" "$commit^{tree}")
fi
[ -z "$was" ] || git merge-base --is-ancestor "$was" "$commit"
printf 'tip %s\0' "$commit"
git for-each-ref --format='place %(worktreepath)' "refs/heads/$base" | tr '\n' '\0'
"""
# The base moves last, so that until then the landing can be repeated.
_MOVE = """
[ "$(git rev-parse -q --verify "refs/heads/$1")" = "$2" ] || { echo "it has moved" >&2; exit 1; }
[ -z "$4" ] || git read-tree -m -i "$2" "$3"
git update-ref -m 'longrein: land' "refs/heads/$1" "$3" "$2"
"""


class Survey(Struct, frozen=True, kw_only=True):
    base: str
    local: str  # the base's tip; empty if there is no such branch
    remote: str  # the tip of origin's
    head: str
    here: str  # the branch that is checked out
    behind: bool
    commits: list[str]
    size: Size
    files: list[str]
    marked: list[str]  # files that gain or lose conflict markers
    unpushed: int  # commits of the base that origin lacks
    edited: list[str]
    untracked: list[str]


async def survey(use: Invocation, context: Context, *, whole: bool = False) -> Survey:
    args = (configured_base(use, context), "yes" * whole)
    result = await use.jobs.git.look(context, script("standing") + _SURVEY, *args)
    found = records(output(result, f"read {context}"))
    return Survey(
        base=found["base"][0],
        local=found["local"][0],
        remote=found["remote"][0],
        head=found["head"][0],
        here=found["here"][0],
        behind="behind" in found,
        commits=found.get("commit", []),
        size=Size.read("".join(found.get("size", ()))),
        files=found.get("file", []),
        marked=found.get("marked", []),
        unpushed=int("".join(found.get("unpushed", ())) or 0),
        edited=found.get("edited", []),
        untracked=found.get("untracked", []),
    )


async def gather(use: Invocation, context: Context, seen: Survey | None) -> dict[str, list[str]]:
    """Commit what is left and merge the base as it was `seen`. Returns what stood in the way."""
    assert context.branch
    prompts = [s.prompt for s in steps.load(use, context).done if s.size.files and s.prompt]
    message = shorten(prompts[0], 72) if len(prompts) == 1 else f"Work on {context.branch}"
    named = ((seen.local, seen.base), (seen.remote, f"origin/{seen.base}")) if seen else ()
    tips = [f"{tip} {name}" for tip, name in named if tip]
    argv = ["bash", "--norc", "-euc", script("gather"), "longrein", context.branch, message, *tips]
    with anyio.CancelScope(shield=True):  # Cut short, git would leave half a merge.
        result = await use.jobs.run(context, argv, timeout_s=600)
    found = records(output(result, "commit and merge"))
    if "astray" in found:
        raise UserError(
            f"{context} has {found['astray'][0] or 'no branch'} checked out.",
            hint=f"Have the agent bring its work to {context.branch} and switch to that.",
        )
    return found


async def advance(
    use: Invocation, context: Context, seen: Survey, squash_message: str
) -> str | None:
    """Move the base to `seen.head` and return its new tip, unless it has moved meanwhile."""
    git, root, doing = use.jobs.git, Context(context.project), f"move {seen.base}"
    beside = Context(context.project, seen.base)
    home = beside if git.checkout(beside) else root
    tips = [tip for tip in (seen.local, seen.remote) if tip]
    if any(
        turn.conversation.directory == existing(use, home).path for turn in use.turns.unfinished()
    ):
        use.chat.toast(f"It lands once the turn in {home} has ended.")
    async with use.turns.exclusive(home, f"@{context.branch} is landing"):
        args = (seen.base, seen.local, seen.head, squash_message, *tips)
        if not (plan := records(output(await git.change(root, _PLAN, *args), doing))):
            return None
        [tip], place = plan["tip"], "".join(plan.get("place", ()))
        if place and place != existing(use, home).path:
            raise UserError(
                f"{seen.base} is checked out in {place}, which longrein does not touch.",
                hint="Switch that checkout to another branch, then tap again.",
            )
        with anyio.CancelScope(shield=True):  # Cut short, the files would be ahead of the base.
            if place:
                hint = (
                    "Commit or stash what is in the way there, then tap again."
                    " If an interrupted landing left it half written, delete it instead."
                )
                output(await git.look(home, script("advance"), tip, write=True), doing, hint)
            output(await git.change(home, _MOVE, seen.base, seen.local, tip, place), doing)
    return tip
