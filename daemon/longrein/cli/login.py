"""`longrein login`."""

import json
import sys

import click

from longrein.api.errors import UserError
from longrein.cli.options import with_paths
from longrein.config.edit import write_private
from longrein.config.load import load
from longrein.config.paths import Paths


@click.command("login")
@with_paths
@click.argument("engine_id", metavar="ENGINE")
@click.option("--api-key", is_flag=True, help="Store an API key, read from standard input.")
def command(paths: Paths, engine_id: str, api_key: bool) -> None:
    """Log an engine in, apart from your terminal's own login."""
    from longrein.host.homes import Homes
    from longrein.host.interactive import run_apart
    from longrein.host.programs import find_program
    from longrein.plugins.registry import Plugins

    engines = Plugins().engines
    if engine_id not in engines:
        raise UserError(
            f"No engine is named {engine_id}.", hint=f"There are: {', '.join(engines)}."
        )
    engine = engines[engine_id]
    variable = engine.state.key_variable if api_key else engine.state.token_variable
    if not api_key:
        program = find_program(engine, load(paths.config).engine(engine_id))
        if run_apart([str(program.path), *engine.state.login_args]):
            raise UserError("The login did not finish.", hint="Try again, or use --api-key.")
    what = "API key" if api_key else "Paste the token that it printed"
    secret = click.prompt(what, hide_input=True) if sys.stdin.isatty() else sys.stdin.read()
    write_private(Homes(paths).login_file(engine), json.dumps({variable: "".join(secret.split())}))
    click.echo(f"{engine.title} is logged in for longrein.")
