"""Each project's home folder in the sandbox, and the engines' logins."""

import hashlib
import json
import os
from pathlib import Path

from longrein.api.engine import Engine
from longrein.config.paths import Paths
from longrein.config.schema import Project
from longrein.host.sandbox import writable


def project_key(project: Project) -> str:
    """Names a project's state by its folder, which outlasts a change of alias."""
    digest = hashlib.sha256(os.fsencode(project.path)).hexdigest()[:12]
    return f"{Path(project.path).name[:40]}-{digest}"


class Homes:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    def home(self, project: Project) -> Path:
        home = self._paths.state / "projects" / project_key(project) / "home"
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return home

    def mounts(self, project: Project, engine: Engine | None) -> list[str]:
        return writable(self.home(project), self._paths.home)

    def login_file(self, engine: Engine) -> Path:
        return self._paths.state / "logins" / f"{engine.id}.json"

    def login(self, engine: Engine) -> dict[str, str]:
        """What `longrein login` stored, else the engine's own variables from our environment."""
        if (file := self.login_file(engine)).exists():
            return dict(json.loads(file.read_bytes()))
        state = engine.state
        names = (state.key_variable, state.token_variable, state.url_variable)
        return {name: os.environ[name] for name in names if name and name in os.environ}
