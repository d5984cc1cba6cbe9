"""The `longrein` command. Each subcommand is a module, imported only when it is used."""

import sys
from importlib import import_module
from keyword import iskeyword
from pathlib import Path

import click

from longrein.api.errors import SetupError, UserError, leaves
from longrein.config.reserved import CLI_COMMANDS

EX_CONFIG = 78  # the units do not restart after it


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(CLI_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in CLI_COMMANDS:
            return None
        module = cmd_name.replace("-", "_") + "_" * iskeyword(cmd_name)
        command: click.Command = import_module(f"longrein.cli.{module}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(CLI_COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="longrein")
@click.option("--config", type=click.Path(path_type=Path), help="Use this config file.")
@click.pass_context
def cli(ctx: click.Context, config: Path | None) -> None:
    """Drive sandboxed coding agents from Telegram."""
    ctx.obj = config


def main() -> None:
    try:
        cli(prog_name="longrein")
    except* (UserError, OSError) as group:
        error = next(leaves(group))
        hint = getattr(error, "hint", "Check the path and its permissions.")
        click.echo(f"longrein: {error}\n{hint}", err=True)
        status = EX_CONFIG if isinstance(error, SetupError) else 1
    sys.exit(status)
