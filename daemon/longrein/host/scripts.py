"""The daemon's scripts on a checkout and its real repository."""

import hashlib
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio

from longrein.api.jobs import Result
from longrein.host.git import INERT, Checkout, checkout_at, config_variables
from longrein.host.host import Host
from longrein.host.sandbox import read_only, writable
from longrein.host.spawn import Job
from longrein.host.worktrees import Worktree, worktrees_folder

_TIMEOUT_S = 600
_STORE = "/run/longrein/store"
_CONVERSIONS = ("core.autocrlf", "core.eol", "filter.")
_IGNORE = "/run/longrein/ignore"
# By the index's time git knows which entries to doubt, and without the files it cannot check them.
_KEEP_TIME = """
[ ! -e "$GIT_DIR/index" ] || touch -r "$GIT_DIR/index" /tmp/indexed
trap '[ ! -e /tmp/indexed ] || [ ! "$GIT_DIR/index" -nt /tmp/indexed ] ||
    touch -r /tmp/indexed "$GIT_DIR/index"' EXIT
"""


class Scripts:
    def __init__(self, host: Host) -> None:
        self._host, self._git = host, host.git

    async def look(
        self, worktree: Worktree, script: str, args: Sequence[str], *, write: bool
    ) -> Result:
        return await self._call(worktree.path, script, args, _files(worktree, write=write), {})

    async def keep(
        self, worktree: Worktree, script: str, args: Sequence[str], *, write: bool
    ) -> Result:
        store = self._store(worktree.path)
        store.mkdir(mode=0o700, parents=True, exist_ok=True)
        mounts = _files(worktree, write=write) + writable(store, _STORE)
        return await self._call(worktree.path, script, args, mounts, {"STORE": _STORE})

    async def furnish(self, root: Path, folder: Path, script: str, args: Sequence[str]) -> Result:
        mounts = read_only([root]) + writable(folder) + read_only([folder / ".git"])
        return await self._call(root, script, args, mounts, {"TARGET": str(folder)})

    async def change(self, folder: Path, script: str, args: Sequence[str], stdin: bytes) -> Result:
        env = [f"COMMON={_checkout(folder).common}", f"GIT_WORK_TREE={folder}", "LC_ALL=C"]
        argv = ["env", *env, *_bash(_KEEP_TIME + script, args)]
        return await self._git.clerk(folder, argv, stdin=stdin, timeout_s=_TIMEOUT_S)

    async def forget(self, folder: Path) -> None:
        await anyio.to_thread.run_sync(shutil.rmtree, self._store(folder), True)

    def _store(self, folder: Path) -> Path:
        name = hashlib.blake2s(os.fsencode(folder), digest_size=12).hexdigest()
        return self._host.paths.state / "checkpoints" / name

    async def _call(
        self,
        folder: Path,
        script: str,
        args: Sequence[str],
        mounts: list[str],
        env: Mapping[str, str],
    ) -> Result:
        checkout, person = _checkout(folder), await self._git.config(folder)
        ignore = await self._git.ignore_file(folder)
        if ignore.is_file() and not ignore.is_relative_to(folder):
            mounts, ignore = [*mounts, "--ro-bind", str(ignore), _IGNORE], Path(_IGNORE)
        config = [
            ("core.autocrlf", "false"),
            *(row for row in person if row[0].startswith(_CONVERSIONS)),
            *INERT,
            ("lfs.storage", "/tmp/lfs"),
            ("lfs.skipDownloadErrors", "true"),
            ("core.excludesFile", str(ignore)),
            ("core.splitIndex", "false"),
            ("core.quotePath", "false"),
            ("diff.ignoreSubmodules", "dirty"),
        ]
        variables = {
            **config_variables(config),
            **env,
            "HOME": "/tmp",
            "LC_ALL": "C",
            "COMMON": str(checkout.common),
            "GIT_DIR": str(checkout.gitdir),
            "GIT_WORK_TREE": str(folder),
            "GIT_OPTIONAL_LOCKS": "0",
        }
        mounts = [*mounts, *read_only([checkout.common, *checkout.borrowed(), folder / ".git"])]
        options = self._host.sandboxes.options(mounts, folder, variables, own_ids=True)
        job = Job(_bash(script, args), options)
        return await self._host.spawner.call(job, timeout_s=_TIMEOUT_S)


def _files(worktree: Worktree, *, write: bool) -> list[str]:
    """The checkout, without the other worktrees that lie inside it."""
    path, others = worktree.path, worktrees_folder(worktree.project)
    hidden = ["--tmpfs", str(others)] * (path in others.parents and others.is_dir())
    return (writable(path) if write else read_only([path])) + hidden


def _bash(script: str, args: Sequence[str]) -> list[str]:
    return ["bash", "--norc", "-euc", script, "longrein", *args]


def _checkout(folder: Path) -> Checkout:
    checkout = checkout_at(folder)
    assert checkout
    return checkout
