"""`api.repositories`, on the host."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from longrein.api.jobs import Result
from longrein.api.repositories import Checkout
from longrein.api.work import Context
from longrein.host.git import checkout_at, stamp
from longrein.host.scripts import Scripts

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class UseRepositories:
    def __init__(self, bridge: Bridge) -> None:
        self._projects, self._host = bridge.projects, bridge.host
        self._scripts = Scripts(bridge.host)

    def checkout(self, context: Context) -> Checkout | None:
        worktree = self._projects.worktree(context)
        if not checkout_at(worktree.path):
            return None
        linked = worktree.branch is not None
        identity = str(stamp(worktree.path / ".git")) if linked else ""
        return Checkout(str(worktree.path), linked, identity)

    def worktrees(self, project: str) -> list[Context]:
        found = self._host.worktrees.of(self._projects.get(project))
        return [Context(project, worktree.branch) for worktree in found]

    async def look(self, context: Context, script: str, *args: str) -> Result:
        return await self._scripts.look(self._folder(context), script, args)

    async def keep(self, context: Context, script: str, *args: str, write: bool = False) -> Result:
        return await self._scripts.keep(self._folder(context), script, args, write=write)

    async def furnish(self, context: Context, script: str, *args: str) -> Result:
        root = self._folder(Context(context.project))
        return await self._scripts.furnish(root, self._folder(context), script, args)

    async def change(
        self, context: Context, script: str, *args: str, stdin: bytes = b"", files: bool = False
    ) -> Result:
        return await self._scripts.change(self._folder(context), script, args, stdin, files=files)

    async def trusted(
        self, context: Context, argv: Sequence[str], *, timeout_s: float = 120
    ) -> Result:
        root = self._folder(Context(context.project))
        return await self._host.worktrees.git.trusted(root, argv, timeout_s=timeout_s)

    async def remove(self, context: Context) -> list[str]:
        worktree = self._projects.worktree(context)
        notes = await self._host.views.drop(worktree)
        await self._host.worktrees.remove(worktree)
        await self._scripts.forget(worktree.path)
        return notes

    def _folder(self, context: Context) -> Path:
        return self._projects.worktree(context).path
