"""`api.folders`, on the host."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from longrein.api.errors import UserError
from longrein.host.sandbox import writable
from longrein.host.spawn import Job

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class UseFolders:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.home = str(bridge.host.paths.home)

    async def inside(self, path: str) -> list[str]:
        def listed() -> list[str]:
            with os.scandir(path) as entries:
                # An agent can plant a link, and a tap must not make its target a project.
                folders = (entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
                return sorted(filter(str.isprintable, folders), key=str.casefold)

        try:
            return await anyio.to_thread.run_sync(listed)
        except OSError as error:
            raise UserError(
                f"Cannot open {path}: {error.strerror}.", hint="Pick another."
            ) from None

    async def make(self, parent: str, name: str) -> str:
        host, path = self._bridge.host, str(Path(parent, name))
        options = host.sandboxes.options(writable(parent), "/tmp")
        made = await host.spawner.call(Job(["mkdir", "--", path], options))
        if made.status:
            raise UserError(made.complaint, hint="Pick it with /projects, or use another name.")
        return path

    def adopt(self, path: str) -> str:
        if not os.path.isdir(path) or os.path.realpath(path) != path:
            raise UserError(f"{path} is no longer a folder.", hint="Pick another with /projects.")
        return self._bridge.projects.adopt(Path(path))
