"""What all subcommands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from longrein.config.paths import Paths

Function = TypeVar("Function", bound=Callable[..., Any])


def with_paths(function: Function) -> Function:
    """Add `--config`, and pass the command its `paths`."""

    def find(ctx: click.Context, _: click.Parameter, config: Path | None) -> Paths:
        return Paths.find(config or ctx.find_root().obj)

    file = click.Path(path_type=Path, dir_okay=False)
    option = click.option(
        "--config", "paths", type=file, callback=find, help="Use this config file."
    )
    return option(function)


wait_option = click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(0, min_open=True),
    default=600,
    metavar="SECONDS",
    help="How long to wait for the message. The default is 600.",
)
