"""Reading the config file, with errors that name the line."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from msgspec import inspect
from tomlkit.exceptions import TOMLKitError

from longrein.api.errors import SetupError
from longrein.config.schema import Config

ALIAS = re.compile(r"[a-z0-9_][a-z0-9_-]{0,31}")


def read(path: Path) -> tomlkit.TOMLDocument:
    """The file as written. One that does not exist is empty."""
    try:
        return tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return tomlkit.document()
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text.", hint="Save it as UTF-8.") from None
    except (OSError, TOMLKitError) as error:
        raise SetupError(f"Cannot read {path}: {error}", hint="Mend it and try again.") from None


def load(path: Path) -> Config:
    return check(read(path), path)


def check(document: tomlkit.TOMLDocument, path: Path) -> Config:
    data = document.unwrap()
    for keys, known in _unknown_keys(data, inspect.type_info(Config), ()):
        near = get_close_matches(keys[-1], known, 1, cutoff=0)[0]
        line = _line_of(keys[-1], document.as_string())
        raise SetupError(
            f"{path}, line {line}: unknown key {'.'.join(keys)}.", hint=f"Did you mean {near}?"
        )
    _convert(data, path)
    projects = {}
    for alias, project in data.get("projects", {}).items():
        if not ALIAS.fullmatch(alias.lower()) or alias.lower() in projects:
            raise SetupError(
                f"{path}: {alias!r} cannot name a project.",
                hint="Use up to 32 letters, digits, _ and -, and each name once.",
            )
        projects[alias.lower()] = project | {
            "path": str((path.parent / Path(project["path"]).expanduser()).resolve()),
            "sandbox": data.get("sandbox", {}) | project.get("sandbox", {}),
        }
    default = data.get("default_project", "").lower() or None
    if default and default not in projects:
        raise SetupError(
            f"{path}: default_project is {default}, but there is no [projects.{default}].",
            hint="Run `longrein init` in the project's folder, or remove the key.",
        )
    return _convert(data | {"projects": projects, "default_project": default}, path)


def _convert(data: dict[str, Any], path: Path) -> Config:
    try:
        return msgspec.convert(data, Config, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        raise SetupError(f"{path}: {problem}.", hint="Mend that value and try again.") from None


def _unknown_keys(
    data: object, shape: inspect.Type, keys: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    if not isinstance(data, dict):
        return
    for key, value in data.items():
        if isinstance(shape, inspect.DictType):
            yield from _unknown_keys(value, shape.value_type, (*keys, key))
        elif isinstance(shape, inspect.StructType):
            fields = {field.name: field.type for field in shape.fields}
            if key in fields:
                yield from _unknown_keys(value, fields[key], (*keys, key))
            else:
                yield (*keys, key), list(fields)


def _line_of(key: str, text: str) -> int:
    found = re.search(rf"""(?m)^[^#\n]*?(?<![\w-])["']?{re.escape(key)}["']?\s*[=.\]]""", text)
    return text.count("\n", 0, found.start()) + 1 if found else 1
