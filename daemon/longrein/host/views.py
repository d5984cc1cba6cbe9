"""What a run sees of its repository."""

from pathlib import Path

from longrein.config.paths import Paths
from longrein.host.sandbox import Sandboxes, read_only, writable
from longrein.host.spawn import Spawner
from longrein.host.worktrees import Worktree, worktrees_folder


class Views:
    def __init__(self, paths: Paths, spawner: Spawner, sandboxes: Sandboxes) -> None:
        self._paths, self._spawner, self._sandboxes = paths, spawner, sandboxes

    async def mounts(self, worktree: Worktree) -> list[str]:
        """The worktree, writable, and its repository, read-only."""
        mounts = writable(worktree.path)
        mounts += read_only({Path(worktree.project.path, ".git"), worktree.path / ".git"})
        others = worktrees_folder(worktree.project)
        if others.is_relative_to(worktree.path) and others.is_dir():
            mounts += ["--tmpfs", str(others)]
        return mounts

    async def refresh(self, worktree: Worktree) -> list[str]:
        """Before a turn or a job: let it see what the person has done. Returns notes for them."""
        return []

    async def settle(self, worktree: Worktree) -> list[str]:
        """After a turn, a job or an agent's end: bring its work into the repository."""
        return []

    async def drop(self, worktree: Worktree) -> list[str]:
        """Before the worktree is removed, and once its agents have ended: settle and forget."""
        return await self.settle(worktree)
