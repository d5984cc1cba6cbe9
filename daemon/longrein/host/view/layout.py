"""Where a checkout, its view and what protects them are mounted in a sandbox."""

import os
from contextlib import suppress
from pathlib import Path

from longrein.api.errors import UserError
from longrein.host.git_jobs import Git
from longrein.host.launcher.mounts import split
from longrein.host.sandbox import Sandboxes, read_only, writable
from longrein.host.spawn import Spawner
from longrein.host.view import reach
from longrein.host.view.folder import GIVEN, REAL, Folder
from longrein.host.worktrees import Worktree, checkout_of, worktrees_folder


class Layout:
    def __init__(self, home: Path, spawner: Spawner, sandboxes: Sandboxes, git: Git) -> None:
        self._home, self._spawner, self._sandboxes, self._git = home, spawner, sandboxes, git

    async def mounts(self, worktree: Worktree, folder: Folder) -> list[str]:
        """The worktree and its view, writable, and of the real repository only what is borrowed."""
        path, checkout = worktree.path, checkout_of(worktree)
        gitdir, common = (checkout.gitdir, checkout.common) if checkout else (path / ".git",) * 2
        config = await self._git.config(path)
        mounts = writable(path) + folder.mounts(common, gitdir) + folder.submodule_mounts(gitdir)
        if (hooks := Path(dict(config).get("core.hookspath", common / "hooks"))).is_absolute():
            mounts += _hook_mounts(hooks, worktree)
        if gitdir != path / ".git":
            mounts += read_only([path / ".git"])
        for file in await self._obeyed(path):
            source = file if file.exists() else folder.given / "lock"
            mounts += [*_pinned(path, file), "--ro-bind", str(source), str(file)]
        if path in (others := worktrees_folder(worktree.project)).parents:
            mounts += [*_pinned(path, others), "--ro-bind", str(folder.cover), str(others)]
        mounts += ["--setenv", "GIT_CONFIG_SYSTEM", f"{GIVEN}/identity"]  # for other repositories
        return [*mounts, "--lock-file", f"{GIVEN}/lock"]

    @property
    def env(self) -> dict[str, str]:
        return {"HOME": str(self._home)} | self._spawner.environment

    async def _obeyed(self, path: Path) -> list[Path]:
        """What in this checkout steers git outside the sandbox, in any project."""
        env, configs = self.env, {}
        files: list[Path | str] = [*reach.around_git(env)]
        for folder in {path, *(Path(p.path) for p in self._sandboxes.projects().values())}:
            with suppress(UserError):  # There, git does not run at all.
                sources, configs[folder] = await self._git.sourced_config(folder)
                files += sources
        files += reach.on_fetch(configs, env)
        masks = split(list(self._sandboxes.masks().over(str(path), str(path), writable=True)))
        closed = [f"{path}/.git/", *(f"{mask[-1]}/" for mask in masks if mask[0] != "--dir")]
        closed += [f"{self._home}/."] * self._home.is_relative_to(path)
        return reach.inside(files, path, tuple(closed))


def _hook_mounts(hooks: Path, worktree: Worktree) -> list[str]:
    """A hook that is a link to one of the project's files leads to the worktree's copy."""
    entries, root = sorted(hooks.glob("*")), Path(worktree.project.path)
    if not any(entry.is_symlink() for entry in entries):
        return ["--ro-bind-try", str(hooks), f"{REAL}/hooks"] * hooks.is_dir()
    mounts = []
    for entry in entries:
        target, at = Path(os.path.realpath(entry)), f"{REAL}/hooks/{entry.name}"
        if target.is_relative_to(root) and not target.is_relative_to(root / ".git"):
            mounts += ["--symlink", str(worktree.path / target.relative_to(root)), at]
        else:
            mounts += ["--ro-bind-try", str(entry), at]
    return mounts


def _pinned(root: Path, path: Path) -> list[str]:
    """The folders on the way to a mount, which a run must not move."""
    between = (folder for folder in reversed(path.parents) if root in folder.parents)
    return [word for folder in between for word in ("--dir", str(folder))]
