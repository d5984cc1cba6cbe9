"""A repository's branch names, without starting git."""

import re
from pathlib import Path

from longrein.host.git import checkout_at, read


def branch_names(root: Path, under: str) -> set[str]:
    """Those under `refs/heads` or `refs/remotes/origin`."""
    if not (checkout := checkout_at(root)):
        return set()
    folder, packed = checkout.common / under, read(checkout.common / "packed-refs")
    loose = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    return loose | set(re.findall(rf"(?m)^\w+ {under}/(.+)", packed))
