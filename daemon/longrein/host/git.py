"""Where a checkout keeps its repository, and the two ways in which the daemon runs git on it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from longrein.api.errors import UserError
from longrein.api.jobs import Result
from longrein.host.sandbox import Sandboxes, writable
from longrein.host.spawn import Job, Spawner

Config = list[tuple[str, str]]
Stamp = tuple[int, int, int] | None

# Nothing may lead git to a command in the checkout, or leave a process behind.
_INERT: Config = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("submodule.recurse", "false"),
    ("fetch.recurseSubmodules", "no"),
    ("push.recurseSubmodules", "no"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
]


@dataclass(frozen=True, slots=True)
class Checkout:
    """`gitdir` has its HEAD and index; `common` has what all worktrees of the repository share."""

    path: Path
    gitdir: Path
    common: Path

    @property
    def branch(self) -> str | None:
        head = read(self.gitdir / "HEAD")
        return head[16:] if head.startswith("ref: refs/heads/") else None


def checkout_at(path: Path) -> Checkout | None:
    """The checkout whose root is `path`. No run can write the `.git` entry of its own folder."""
    gitdir = path / ".git"
    if (pointer := read(gitdir)).startswith("gitdir: "):
        gitdir = path / pointer[8:]
    if not os.path.isfile(gitdir / "HEAD"):
        return None
    return Checkout(path, gitdir.resolve(), (gitdir / read(gitdir / "commondir")).resolve())


def read(path: Path) -> str:
    """One of git's small files, or nothing."""
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).rstrip("\n")
    return ""


def stamp(path: Path | str) -> Stamp:
    """Differs once the file has been written or replaced."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def config_variables(config: Config) -> dict[str, str]:
    variables = {"GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


class Git:
    def __init__(self, spawner: Spawner, sandboxes: Sandboxes) -> None:
        self._spawner, self._sandboxes = spawner, sandboxes
        self._configs: dict[Path, tuple[dict[Path, Stamp], Config]] = {}

    async def trusted(
        self,
        folder: Path,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout_s: float = 120,
    ) -> Result:
        """Run `argv` with the person's network and credentials: to fetch, to push, for `gh`.

        Its git sees the real repository of the checkout at `folder`, no files and no hooks.
        """
        variables = {
            **os.environ,
            **config_variables(_INERT),
            "GIT_DIR": str(_required(folder).gitdir),
            "GIT_WORK_TREE": "/nonexistent",
            "GIT_TERMINAL_PROMPT": "0",
            **(env or {}),
        }
        job = Job(["/usr/bin/env", "-C", str(folder), *argv], None, variables)
        return await self._spawner.call(job, stdin=stdin, timeout_s=timeout_s)

    async def clerk(
        self,
        folder: Path,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        mounts: Sequence[str] = (),
        timeout_s: float = 120,
    ) -> Result:
        """Run `argv` in a sandbox where the real repository of `folder` is writable.

        It has the person's identity, no network and no hooks. `folder` is empty there, unless
        `mounts` fills it.
        """
        checkout = _required(folder)
        person = [row for row in await self.config(folder) if row[0] in ("user.name", "user.email")]
        env = config_variables([*_INERT, *person]) | {"HOME": "/tmp"}
        mounts = ["--dir", str(folder), *mounts, *writable(checkout.common)]
        options = self._sandboxes.options(mounts, folder, env | {"GIT_DIR": str(checkout.gitdir)})
        return await self._spawner.call(Job(argv, options), stdin=stdin, timeout_s=timeout_s)

    async def config(self, folder: Path) -> Config:
        """The person's git config as it applies in `folder`, kept until a file of it changes."""
        checkout = _required(folder)
        files, config = self._configs.get(folder, ({}, []))
        if files and all(stamp(file) == was for file, was in files.items()):
            return config
        home = Path(os.environ.get("HOME", "/"))
        usual = (home / ".gitconfig", home / ".config/git/config", checkout.common / "config")
        files = {file: stamp(file) for file in usual}
        result = await self.trusted(folder, ["git", "config", "--list", "-z", "--show-origin"])
        if result.status:
            raise UserError(
                f"git cannot read its config in {folder}: {result.complaint}", hint="Mend that."
            )
        words, config = os.fsdecode(result.stdout).split("\0"), []
        for origin, entry in zip(words[::2], words[1::2], strict=False):
            if origin.startswith("file:"):
                files.setdefault(folder / origin[5:], stamp(folder / origin[5:]))
                key, has_value, value = entry.partition("\n")
                config.append((key, value if has_value else "true"))
        self._configs[folder] = files, config
        return config


def _required(folder: Path) -> Checkout:
    if checkout := checkout_at(folder):
        return checkout
    raise UserError(f"{folder} is not a git repository.", hint="Run `git init` there, and commit.")
