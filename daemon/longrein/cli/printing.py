"""Putting text on a terminal."""

import click

from longrein.api.errors import UserError


def plain(text: str) -> str:
    """One line, with nothing that a terminal would take as a command."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def complain(error: UserError) -> None:
    """For a failure after which the command goes on."""
    click.echo(f"{error}\n{error.hint}", err=True)
