"""Where longrein keeps its files."""

import os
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

    def make_private(self) -> None:
        """Close the state folder, and all that this process creates, to other users."""
        os.umask(0o077)
        self.state.mkdir(parents=True, exist_ok=True)
        if self.state.stat().st_mode & 0o077:
            self.state.chmod(0o700)

    @property
    def store(self) -> Path:
        return self.state / "longrein.db"

    @property
    def control(self) -> Path:
        """The running daemon's socket."""
        return self.state / "control.sock"
