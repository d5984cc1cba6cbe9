"""Files of the checkout that the person's own git config reaches for."""

import os
import re
from pathlib import Path
from zlib import crc32

from longrein.host.git import Config, stamp

_COMMANDS = re.compile(
    r"filter\..+\.(clean|smudge|process)|(diff|merge)\..+\.(command|textconv|driver)|diff\.external"
    r"|core\.(fsmonitor|sshcommand|editor|pager)|credential\.(.+\.)?helper"
)


def included(config: Config, root: Path) -> list[Path]:
    """Config files, which runs get read-only. The home folder's dot files are hidden anyway."""
    files = {Path(value) for key, value in config if key == "include.path"}
    hidden = (f"{root}/.git/", f"{Path.home()}/.")
    return sorted(f for f in files if root in f.parents and not str(f).startswith(hidden))


def commands(config: Config, root: Path) -> list[Path]:
    """Hook folders and scripts. They are the project's files, so a run may edit them."""
    found = set()
    for key, value in config:
        if key == "core.hookspath":  # husky's are in `.husky/_`, and run those one folder up.
            found.add(root / value.removesuffix("/_"))
        elif _COMMANDS.fullmatch(key):
            words = re.findall(r"[^\s'\"!;]+", value)
            found |= {root / word for word in words if os.path.isfile(root / word)}
    paths = {Path(os.path.normpath(path)) for path in found}
    return sorted(p for p in paths if root in p.parents and not p.is_relative_to(root / ".git"))


def digests(config: Config, root: Path) -> dict[str, int]:
    found = {}
    for path in commands(config, root):
        below = os.walk(path) if os.path.realpath(path) == str(path) else ()
        files = [Path(folder, name) for folder, _, names in below for name in names]
        marks = [stamp(file) for file in sorted(files) or [path]]
        found[str(path.relative_to(root))] = crc32(repr(marks).encode())
    return found
