"""Git's part in landing a branch. Whatever a decision rests on is read from the real repository."""

from msgspec import Struct

from longrein.api.command import Invocation
from longrein.api.errors import UserError
from longrein.api.text import shorten
from longrein.api.work import Context
from longrein.commands.git import steps
from longrein.commands.git.figures import configured_base
from longrein.commands.git.shared import output, records, script
from longrein.commands.git.snapshots import Size

_SURVEY = r"""
printf 'base %s\0head %s\0here %s\0' "$base" "$head" "${here#refs/heads/}"
printf 'local %s\0' "$(git rev-parse -q --verify "refs/heads/$base")"
printf 'remote %s\0' "$(git rev-parse -q --verify "refs/remotes/origin/$base")"
[ -n "$1" ] && [ -n "$head" ] || exit 0
for tip in "${tips[@]}"; do git merge-base --is-ancestor "$tip" "$head" || printf 'behind \0'; done
fork=$(fork_point)
git log -z --reverse --no-merges --format='commit %s' "$head" --not "${tips[@]}" --
printf 'size %s\0' "$(git diff -M --shortstat "$fork" "$head" --)"
git diff -z -M --name-only "$fork" "$head" -- | sed -z 's/^/file /'
printf 'unpushed %s\0' "$(git rev-list --count "origin/$base..$base" -- 2>/dev/null)"
git diff -z --name-only --no-renames "$head" -- | sed -z 's/^/edited /'
git ls-files -zo --exclude-standard | sed -z 's/^/untracked /'
"""
_PLACE = r"""git worktree list --porcelain -z | grep -zxF -B2 "branch refs/heads/$1" || :"""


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
    found = records(output(await use.jobs.run(context, argv, timeout_s=600), "commit and merge"))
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
    git, home = use.jobs.git, Context(context.project)
    places = records((await git.look(home, _PLACE, seen.base)).stdout).get("worktree", [])
    beside = git.checkout(Context(context.project, seen.base))
    if beside and beside.path in places:
        home = Context(context.project, seen.base)
    args = (seen.base, seen.local, seen.head, squash_message)
    tips = [tip for tip in (seen.local, seen.remote) if tip]
    async with use.turns.exclusive(home, f"@{context.branch} is landing"):
        result = await git.change(home, script("advance"), *args, *tips, files=True)
    hint = "Nothing was changed. Commit or stash what is in the way there, then tap again."
    return next(iter(records(output(result, f"move {seen.base}", hint)).get("landed", ())), None)
