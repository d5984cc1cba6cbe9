"""Marks a worktree as attached to a terminal, in a way that outlasts the daemon."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from longrein.config.paths import Paths


def marker(paths: Paths, directory: str) -> Path:
    """It is there until a daemon has taken in what the terminal did."""
    return paths.state / "attached" / hashlib.sha256(os.fsencode(directory)).hexdigest()[:16]


@contextmanager
def holding(path: Path) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
