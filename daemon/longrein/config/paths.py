"""Where longrein keeps its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs


@dataclass(frozen=True, slots=True)
class Paths:
    config: Path
    state: Path
    home: Path

    @classmethod
    def find(cls, config: Path | None = None) -> Self:
        config = config or platformdirs.user_config_path("longrein") / "config.toml"
        return cls(config.absolute(), platformdirs.user_state_path("longrein"), Path.home())

    @property
    def store(self) -> Path:
        return self.state / "longrein.db"

    @property
    def control(self) -> Path:
        """The running daemon's socket."""
        return self.state / "control.sock"
