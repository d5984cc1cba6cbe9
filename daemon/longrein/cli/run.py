"""`longrein run`."""

import sys

import click
from msgspec.structs import replace

from longrein.cli.options import with_paths
from longrein.config.load import load
from longrein.config.paths import Paths
from longrein.config.schema import Settings


@click.command("run")
@with_paths
@click.option("--engine", help="Use another default engine.")
@click.option("--transport", help="Use another transport than Telegram.")
@click.option("--debug", is_flag=True, help="Log more.")
@click.pass_context
def command(
    ctx: click.Context, paths: Paths, engine: str | None, transport: str | None, debug: bool
) -> None:
    """Run the daemon in the foreground."""
    import anyio

    from longrein.app import daemon, logs
    from longrein.cli import setup

    if not paths.config.exists() and not transport and sys.stdin.isatty():
        ctx.invoke(setup.command, paths=paths)
    config = load(paths.config)
    engine, transport = engine or config.default_engine, transport or config.transport
    settings = Settings(replace(config, default_engine=engine, transport=transport))
    logs.configure(settings, level="debug" if debug else None)
    anyio.run(daemon.run, paths, settings)
