"""Changing the config file without disturbing its comments and order."""

import os
import tempfile
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from longrein.config.load import check, read


def update(path: Path, values: Mapping[tuple[str, ...], object]) -> None:
    """Set each key, check the result, and only then replace the file."""
    document = read(path)
    for (*tables, key), value in values.items():
        table: MutableMapping[str, Any] = document
        for name in tables:
            table = table.setdefault(name, tomlkit.table(is_super_table=name != tables[-1]))
        table[key] = value
    check(document, path)
    write_private(path.resolve(), document.as_string())


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, readable by its owner alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)
