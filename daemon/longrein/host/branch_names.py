"""A repository's branch names."""

from pathlib import Path

from longrein.host.git import checkout_at


def branch_names(root: Path, under: str) -> set[str]:
    """Those under `refs/heads` or `refs/remotes/origin`."""
    return checkout.branches(under) if (checkout := checkout_at(root)) else set()
