"""`longrein config`."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click
import msgspec

from longrein.api.errors import SetupError, UserError
from longrein.cli.options import with_paths
from longrein.config.edit import as_written, update
from longrein.config.keys import Keys, dotted, find, flatten, is_secret
from longrein.config.load import parse, read
from longrein.config.paths import Paths


class Refused(UserError):
    """A bad key, file or value."""

    status = 2


@click.group("config", no_args_is_help=False)
@with_paths
@click.pass_context
def command(ctx: click.Context, paths: Paths) -> None:
    """Read and change the config. Edits keep its comments and order.

    Keys are dotted, as in projects.shop.path. A running daemon takes up each change.
    """
    ctx.find_root().obj = paths.config


@command.command("path")
@with_paths
def path(paths: Paths) -> None:
    """Print where the file is."""
    click.echo(paths.config)


@command.command("list")
@with_paths
@click.option("--secrets", is_flag=True, help="Show tokens and keys too.")
def list_(paths: Paths, secrets: bool) -> None:
    """Print every key that the file sets."""
    lines = [
        f"{dotted(keys)} = {_toml(value if secrets else _masked(keys, value))}\n"
        for keys, value in flatten(_data(paths))
    ]
    click.echo("".join(lines), nl=False)


@command.command("get")
@with_paths
@click.argument("key")
def get(paths: Paths, key: str) -> None:
    """Print one value."""
    value = _present(paths, key)
    if isinstance(value, dict):
        raise Refused(f"{key} is a table.", hint="See its keys with `longrein config list`.")
    click.echo(value if isinstance(value, str) else _toml(value))


@command.command("set", context_settings={"ignore_unknown_options": True})
@with_paths
@click.argument("key")
@click.argument("value")
def set_(paths: Paths, key: str, value: str) -> None:
    """Set a key. VALUE is read as TOML, or else as text."""
    keys = _keys(key)
    try:
        [parsed] = tomllib.loads(f"value = {value}").values()
    except ValueError:
        parsed = value
    if "#" in value and not value.startswith(("'", '"', "[", "{")):
        parsed = value  # `true # later` is a command, not a comment.
    try:
        _change(paths, keys, parsed)
    except Refused:
        if not isinstance(parsed, str | list | dict):
            with suppress(Refused):  # The key may take text: a branch named 1.0, say.
                return _change(paths, keys, value)
        raise


@command.command("unset")
@with_paths
@click.argument("key")
def unset(paths: Paths, key: str) -> None:
    """Remove a key or a table."""
    _present(paths, key)
    _change(paths, _keys(key), None)


def _change(paths: Paths, keys: Keys, value: object) -> None:
    from longrein.app.names import check_names

    with _refusing("Nothing was changed. "):
        update(paths.config, {keys: value}, check_names)


def _present(paths: Paths, key: str) -> object:
    keys, data = _keys(key), _data(paths)
    if (value := find(data, as_written(data, keys))) is None:
        raise UserError(f"{key} is not set.", hint="See what is with `longrein config list`.")
    return value


def _data(paths: Paths) -> dict[str, Any]:
    with _refusing():
        return parse(read(paths.config), paths.config)


def _keys(key: str) -> Keys:
    try:
        [(keys, _)] = flatten(tomllib.loads(f"{key} = 0"))
    except ValueError:
        raise Refused(f"{key!r} is no key.", hint="Write it like projects.shop.path.") from None
    return keys


def _masked(keys: Keys, value: object) -> object:
    return "[secret]" if is_secret(keys, value) else value


def _toml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        pairs = (f"{dotted(keys)} = {_toml(inner)}" for keys, inner in flatten(value))
        return f"{{ {', '.join(pairs)} }}"
    return msgspec.json.encode(value).decode() if isinstance(value, str | bool) else str(value)


@contextmanager
def _refusing(outcome: str = "") -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise Refused(str(error), hint=outcome + error.hint) from None
