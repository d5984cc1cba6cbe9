"""Finding an engine's command, and what must be mounted for it to run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from longrein.api.engine import Engine
from longrein.api.errors import UserError
from longrein.config.engine import EngineSettings


@dataclass(frozen=True, slots=True)
class Program:
    path: Path
    needs: tuple[Path, ...]


def find_program(engine: Engine, settings: EngineSettings) -> Program:
    command = str(Path(settings.command or engine.command).expanduser())
    found = shutil.which(command)
    if not found:
        raise UserError(
            f"{engine.title} is not installed: {command} was not found.",
            hint=f"Install it with `{engine.install}`, or set engines.{engine.id}.command.",
        )
    path = Path(found).resolve()
    packages = [parent for parent in path.parents if parent.name == "node_modules"]
    return Program(path, (packages[-1] if packages else path,))
