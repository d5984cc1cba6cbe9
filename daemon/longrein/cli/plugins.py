"""`longrein plugins`."""

import click

from longrein.cli.options import with_paths
from longrein.config.paths import Paths


@click.command("plugins")
@with_paths
@click.option("--load", is_flag=True, help="Import each one, and show what fails.")
def command(paths: Paths, load: bool) -> None:
    """List the engines, commands, transports and hooks that are installed."""
    from longrein.app.names import plugins_of
    from longrein.config.load import load as load_config
    from longrein.plugins.registry import KINDS

    plugins = plugins_of(load_config(paths.config))
    broken = False
    for kind in KINDS:
        click.echo(f"{kind}:")
        for entry in (entry for entry in plugins.entries if entry.kind == kind):
            problem = plugins.problem(entry, load=load)
            broken |= bool(problem)
            state = "not in plugins.enabled" if entry.disabled else problem or "ok" * load
            click.echo(f"  {entry.point.name:<14} {entry.distribution:<20} {state}".rstrip())
    raise SystemExit(broken)
