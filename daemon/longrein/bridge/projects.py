"""The projects: those in the config, and folders picked in a chat."""

from pathlib import Path

from longrein.api.work import Context
from longrein.config.load import alias_for
from longrein.config.schema import Project, Settings
from longrein.core.directives import unknown_project
from longrein.host.worktrees import Worktree, locate
from longrein.store.store import Store


class Projects:
    def __init__(self, settings: Settings, store: Store, taken: set[str]) -> None:
        self._settings, self._taken = settings, taken
        self._picked = store.space("projects")
        self._all: dict[str, Project] = {}
        self._made_from: object = None

    def all(self) -> dict[str, Project]:
        config = self._settings.now
        if self._made_from is not config:
            picked = {
                alias: Project(path=path, sandbox=config.sandbox)
                for alias, path in self._picked.items().items()
                if alias not in config.projects
            }
            self._all, self._made_from = config.projects | picked, config
        return self._all

    def get(self, alias: str) -> Project:
        projects = self.all()
        if alias not in projects:
            raise unknown_project(alias, projects)
        return projects[alias]

    def worktree(self, context: Context) -> Worktree:
        return locate(self.get(context.project), context.branch)

    def containing(self, folder: Path) -> str | None:
        """The innermost configured project that holds `folder`."""
        paths = {Path(p.path): alias for alias, p in self._settings.now.projects.items()}
        return next((paths[path] for path in (folder, *folder.parents) if path in paths), None)

    def adopt(self, folder: Path) -> str:
        """The alias of the project at `folder`, which becomes one if it is not."""
        projects = self.all()
        for alias, project in projects.items():
            if project.path == str(folder):
                return alias
        stem = alias_for(folder.name)[:28] or "project"
        alias, number = stem, 1
        while alias in projects or alias in self._taken:
            number += 1
            alias = f"{stem}-{number}"
        self._picked.set(alias, str(folder))
        self._made_from = None
        return alias
