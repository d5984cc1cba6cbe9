"""Finding and making the git worktree of a branch."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from longrein.api.errors import UserError
from longrein.config.schema import Project
from longrein.core.branches import check_branch
from longrein.host.git import Git, checkout_at, read
from longrein.host.sandbox import Sandboxes, writable
from longrein.host.spawn import Job, Spawner

FETCH_S = 5
_NO_HOOKS = {"GIT_CONFIG_PARAMETERS": "'core.hooksPath=/dev/null' 'core.fsmonitor=false'"}
_ADD = """
branch=$1 folder=$2 base=$3 pattern=$4
has() { git show-ref -q --verify "$1"; }
if [ -n "$pattern" ] && ! grep -qsxF "$pattern" .git/info/exclude; then
    mkdir -p .git/info; printf '\\n%s\\n' "$pattern" >>.git/info/exclude
fi
has "refs/heads/$branch" && exec git worktree add -q -f "$folder" "$branch"
has "refs/remotes/origin/$branch" &&
    exec git worktree add -q --track -b "$branch" "$folder" "origin/$branch"
default=$(git symbolic-ref -q --short refs/remotes/origin/HEAD || :)
for start in ${base:-${default#origin/} $default $(git branch --show-current) master main}; do
    git rev-parse -q --verify "$start^{commit}" >/dev/null &&
        exec git worktree add -q --no-track -b "$branch" "$folder" "$start"
done
echo "there is no commit to start from${base:+ at $base}" >&2; exit 1
"""


@dataclass(frozen=True, slots=True)
class Worktree:
    """Where a turn works. `branch` is None for the project's own checkout."""

    project: Project
    path: Path
    branch: str | None


def worktrees_folder(project: Project) -> Path:
    return Path(project.path, Path(project.worktrees_dir).expanduser())


def locate(project: Project, branch: str | None) -> Worktree:
    """Where `branch` is, or would be, worked on."""
    root = Path(project.path)
    if branch is None:
        return Worktree(project, root, None)
    check_branch(branch)
    if _read(root / ".git/HEAD") == f"ref: refs/heads/{branch}\n":
        return Worktree(project, root, None)
    folder = worktrees_folder(project).resolve()
    if (folder / branch).resolve() != folder / branch:
        raise UserError(
            f"The folder for @{branch} is a link that leads elsewhere.",
            hint=f"Remove the link under {folder}, or use another name.",
        )
    return Worktree(project, folder / branch, branch)


def names_a_path(project: Project, word: str) -> bool:
    """Whether `@word` mentions a file or folder, there being no such branch."""
    root, git = Path(project.path), Path(project.path, ".git")
    if word.startswith("/") or ".." in word or not os.path.lexists(root / word.rstrip(",.:;?!")):
        return False
    refs = (f"refs/heads/{word}", f"refs/remotes/origin/{word}")
    packed = _read(git / "packed-refs")
    return not any(os.path.isfile(git / ref) or f" {ref}\n" in packed for ref in refs)


class Worktrees:
    def __init__(self, spawner: Spawner, sandboxes: Sandboxes) -> None:
        self._spawner, self._sandboxes = spawner, sandboxes
        self.git = Git(spawner, sandboxes)
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    def of(self, project: Project) -> list[Worktree]:
        """Those in the project's worktrees folder, each under the name that leads to it."""
        main, folder = checkout_at(Path(project.path)), worktrees_folder(project).resolve()
        links = main.common.glob("worktrees/*/gitdir") if main else ()
        paths = sorted((link.parent / read(link)).resolve().parent for link in links)
        return [
            Worktree(project, path, str(path.relative_to(folder)))
            for path in paths
            if folder in path.parents and checkout_at(path)
        ]

    async def ensure(self, worktree: Worktree) -> bool:
        """Make the worktree, unless it exists. Returns whether this call made it."""
        project, path, branch = worktree.project, worktree.path, worktree.branch
        root = Path(project.path)
        if not root.is_dir():
            raise UserError(
                f"The project's folder {root} does not exist.", hint="Mend its path in the config."
            )
        if branch is None or (path / ".git").is_file():
            return False
        if not (root / ".git").is_dir():
            raise UserError(
                f"{root} is not a git repository, so it has no @{branch}.",
                hint="Leave out the @branch, or run `git init` there and commit.",
            )
        if path.exists():
            raise UserError(
                f"{path} exists, but is not a worktree.", hint="Move it, or use another name."
            )
        async with self._locks[project.path]:
            await self._add(project, path, branch)
        return True

    async def remove(self, worktree: Worktree) -> None:
        """Delete the worktree's folder, whatever is in it. Its branch stays."""
        root, folder = Path(worktree.project.path), worktrees_folder(worktree.project).resolve()
        argv = ["git", "worktree", "remove", "--force", str(worktree.path)]
        result = await self.git.clerk(root, argv, mounts=writable(folder), timeout_s=600)
        if result.status:
            raise UserError(
                f"git could not remove {worktree.path}: {result.complaint}", hint="Mend that."
            )

    async def _add(self, project: Project, path: Path, branch: str) -> None:
        root, folder = Path(project.path), worktrees_folder(project).resolve()
        fetch = ["git", "-C", str(root), "fetch", "-q", "origin"]
        fetch.append(f"+refs/heads/{branch}:refs/remotes/origin/{branch}")
        env = {**os.environ, **_NO_HOOKS, "GIT_TERMINAL_PROMPT": "0"}
        await self._spawner.call(Job(fetch, None, env), timeout_s=FETCH_S)
        folder.mkdir(parents=True, exist_ok=True)
        pattern = f"/{folder.relative_to(root)}/" if folder.is_relative_to(root) else ""
        argv = ["sh", "-ec", _ADD, "sh", branch, str(path), project.worktree_base or "", pattern]
        options = self._sandboxes.options([*writable(root), *writable(folder)], root, _NO_HOOKS)
        result = await self._spawner.call(Job(argv, options), timeout_s=600)
        if result.status:
            raise UserError(
                f"git could not make the worktree for @{branch}: {result.complaint}",
                hint="Mend that in the repository, or use another branch.",
            )


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
