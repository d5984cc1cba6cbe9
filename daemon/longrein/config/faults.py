"""Finding the key at which the config's data departs from its schema."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from longrein.config.keys import Keys, dotted


class Fault(NamedTuple):
    keys: Keys
    problem: str
    hint: str


def faults(value: object, kind: Any, keys: Keys = ()) -> Iterator[Fault]:
    """The innermost first. msgspec alone would name neither an unknown key nor a table's name."""
    if isinstance(value, dict) and get_origin(kind) is dict:
        for key, inner in value.items():
            yield from faults(inner, get_args(kind)[1], (*keys, key))
    elif isinstance(value, dict) and (fields := _fields(kind)):
        for key, inner in value.items():
            if key in fields:
                yield from faults(inner, fields[key].type, (*keys, key))
            else:
                name = dotted((*keys, key))
                yield Fault((*keys, key), f"unknown key {name}", _suggest(key, kind))
        for key in (key for key, field in fields.items() if field.required and key not in value):
            yield Fault(keys, f"{dotted((*keys, key))} is missing", f"Add it to [{dotted(keys)}].")
    try:
        msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        yield Fault(keys, f"{dotted(keys)} has a wrong value: {error}", _wanted(kind))


@cache
def _fields(kind: Any) -> dict[str, FieldInfo]:
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        return {}
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _suggest(key: str, kind: Any) -> str:
    """A key in the wrong table is as common as a misspelt one: it was added at the file's end."""
    from difflib import get_close_matches

    from longrein.config.schema import Config

    if not get_close_matches(key.lower(), _fields(kind), 1, cutoff=0.85):
        if key in _fields(Config) and not _fields(_fields(Config)[key].type):
            return f"{key} belongs at the top of the file, before any [table]."
        for table, field in _fields(Config).items():
            if key in _fields(field.type):
                return f"{key} belongs under [{table}]."
    return f"Did you mean {get_close_matches(key.lower(), _fields(kind), 1, cutoff=0)[0]}?"


def _wanted(kind: Any) -> str:
    from msgspec import inspect

    def words(shape: inspect.Type) -> str:
        match shape:
            case inspect.Metadata():
                return words(shape.type)
            case inspect.UnionType():
                kinds = (one for one in shape.types if not isinstance(one, inspect.NoneType))
                return " or ".join(map(words, kinds))
            case inspect.LiteralType():
                return "one of " + ", ".join(f'"{value}"' for value in shape.values)
            case inspect.CollectionType():
                return f"a list in [ ], each item {words(shape.item_type)}"
            case inspect.BoolType():
                return "true or false"
            case inspect.IntType():
                return "a whole number"
            case inspect.FloatType():
                return "a number"
            case inspect.StrType():
                return "text in quotes"
        return "a table"

    return f"It takes {words(inspect.type_info(kind))}."
