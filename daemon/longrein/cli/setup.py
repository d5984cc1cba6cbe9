"""`longrein setup`."""

from pathlib import Path

import click

from longrein.cli.init import add_project
from longrein.cli.options import with_paths
from longrein.config.edit import update
from longrein.config.load import load
from longrein.config.paths import Paths


@click.command("setup")
@with_paths
def command(paths: Paths) -> None:
    """Ask for what `longrein run` needs."""
    config = load(paths.config)
    click.echo("Get a bot token from @BotFather, and an API id from https://my.telegram.org/apps.")
    answers = {
        "bot_token": click.prompt("Bot token", hide_input=True).strip(),
        "api_id": click.prompt("API id", type=int),
        "api_hash": click.prompt("API hash", hide_input=True).strip(),
        "allowed_users": [click.prompt("Your numeric Telegram user id", type=int)],
    }
    update(paths.config, {("telegram", key): value for key, value in answers.items()})
    if not config.projects:
        folder = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
        root = click.prompt("A project's folder", ".", type=folder)
        add_project(paths, root, None, default=True, ask=True)
    click.echo("Next: `longrein login claude`, then `longrein run`.")
