"""`longrein init`."""

import re
from pathlib import Path

import click

from longrein.api.errors import UserError
from longrein.cli.options import with_paths
from longrein.config.edit import update
from longrein.config.load import load
from longrein.config.paths import Paths


@click.command("init")
@with_paths
@click.argument("alias", required=False)
@click.option("--default", is_flag=True, help="Use it when a message names no project.")
def command(paths: Paths, alias: str | None, default: bool) -> None:
    """Add the current folder as a project."""
    add_project(paths, Path.cwd(), alias, default=default)


def add_project(paths: Paths, folder: Path, alias: str | None, *, default: bool) -> None:
    from longrein.plugins.registry import Plugins

    root, base = _repository(folder)
    alias = (alias or re.sub(r"[^A-Za-z0-9_-]+", "-", root.name).strip("-")[:32]).lower()
    config, plugins = load(paths.config), Plugins()
    if alias in plugins.engines or alias in plugins.commands:
        raise UserError(
            f"/{alias} is an engine or a chat command.", hint="Give a name: longrein init NAME"
        )
    known = config.projects.get(alias)
    if known and known.path != str(root):
        click.confirm(f"{alias} is {known.path} now. Replace it?", abort=True)
    values: dict[tuple[str, ...], object] = {("projects", alias, "path"): str(root)}
    if base:
        values["projects", alias, "worktree_base"] = base
    if default or not config.projects:
        values[("default_project",)] = alias
    update(paths.config, values)
    click.echo(f"Added {root} as /{alias}.")


def _repository(folder: Path) -> tuple[Path, str | None]:
    """The main checkout around `folder`, and its base branch."""
    root = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)
    if root is None:
        return folder, None
    git = root / ".git"
    if git.is_file():
        git = (root / git.read_text().removeprefix("gitdir:").strip()).resolve()
        if git.parent.name == "worktrees" and git.parents[1].name == ".git":
            root, git = git.parents[2], git.parents[1]
    for file in (git / "refs/remotes/origin/HEAD", git / "HEAD"):
        named = file.is_file() and re.match(
            r"ref: refs/(?:remotes/origin|heads)/(.+)", file.read_text()
        )
        if named:
            return root, named[1]
    return root, None
