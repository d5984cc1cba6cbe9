"""The engines' logins, which all projects share.

In `logins/<engine>/` lie `login.json`, the master copy, and in `lent/` one copy of the engine's
own file for each project. A run can write only its copy, and only new tokens get from there to
the master and on to the others: some engines would run a command named in that file.
"""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from longrein.api.engine import Engine
from longrein.api.state import Document
from longrein.config.edit import write_private
from longrein.config.engine import EngineSettings
from longrein.config.paths import Paths

_LARGEST = 2**20


class Stored(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # a new login has a new one
    variables: dict[str, str] = {}
    file: Document | None = None
    rotating: frozenset[str] = frozenset()


class Logins:
    def __init__(self, paths: Paths) -> None:
        self.folder = paths.state / "logins"

    def stored(self, engine_id: str) -> Stored | None:
        """None also if it is damaged, which logging in again mends."""
        try:
            return msgspec.json.decode(self._master(engine_id).read_bytes(), type=Stored)
        except (FileNotFoundError, ValueError):
            return None

    def variables(self, engine: Engine) -> dict[str, str]:
        """What `longrein login` stored, else the engine's own variables from our environment."""
        if stored := self.stored(engine.id):
            return stored.variables | {"LONGREIN_LOGIN": stored.id}
        state = engine.state
        names = (state.key_variable, state.token_variable, state.url_variable)
        return {name: os.environ[name] for name in names if name and os.environ.get(name)}

    def source(self, engine: Engine, settings: EngineSettings) -> str | None:
        """Where its login comes from, in words, or None. The vendor is not asked if it is good."""
        names = (engine.state.key_variable, engine.state.token_variable)
        for name in settings.env:
            if name in names or name.endswith(("_API_KEY", "_AUTH_TOKEN")):
                return f"{name} in engines.{engine.id}.env"
        if self.stored(engine.id):
            return f"stored by `longrein login {engine.id}`"
        found = (name for name in self.variables(engine) if name in names)
        return next((f"{name} in the environment" for name in found), None)

    def store(
        self, engine: Engine, variables: dict[str, str], file: Document | None = None
    ) -> None:
        rotating = engine.state.login.rotating if engine.state.login else frozenset()
        login = Stored(id=secrets.token_hex(8), variables=variables, file=file, rotating=rotating)
        with self._locked(engine.id) as lent:
            shutil.rmtree(lent)  # An agent on the old login must not refresh the new one.
            self._save(engine.id, login)

    def forget(self, engine: Engine) -> None:
        with self._locked(engine.id) as lent:
            shutil.rmtree(lent)
            self._master(engine.id).unlink(missing_ok=True)

    def lend(self, engine: Engine, borrower: str, env: Mapping[str, str]) -> Path | None:
        """A project's copy of the engine's login file, if there is such a login."""
        login, key = engine.state.login, env.get(engine.state.key_variable or "")
        if login and login.from_key and key:
            copy = self.folder / engine.id / "keys" / borrower
            write_private(copy, msgspec.json.encode(login.from_key(key)).decode())
            return copy
        if not (stored := self.stored(engine.id)) or stored.file is None:
            return None
        self.reconcile(engine.id, borrower)
        return self.folder / engine.id / "lent" / borrower

    def lending(self) -> list[str]:
        return [folder.parent.name for folder in self.folder.glob("*/lent")]

    def reconcile(self, engine_id: str, starting: str | None = None) -> None:
        """Take the latest refresh into the master, and hand it to every project."""
        with self._locked(engine_id) as lent:
            if not (stored := self.stored(engine_id)) or (handed := stored.file) is None:
                return
            if starting and not (lent / starting).exists():
                (lent / starting).touch(0o600)
            by_age = sorted(lent.iterdir(), key=lambda copy: copy.stat().st_mtime_ns)
            copies, master = {copy: _read(copy) for copy in by_age}, handed
            for document in copies.values():
                master = _refreshed(master, handed, document, stored.rotating)
            for copy, document in copies.items():
                being_written = document is None and master == handed and copy.name != starting
                if document != master and not being_written:
                    _overwrite(copy, msgspec.json.encode(master))
            if master != handed:  # Last, or after a crash an old copy would pass for a refresh.
                self._save(engine_id, msgspec.structs.replace(stored, file=master))

    def _master(self, engine_id: str) -> Path:
        return self.folder / engine_id / "login.json"

    def _save(self, engine_id: str, login: Stored) -> None:
        write_private(self._master(engine_id), msgspec.json.encode(login).decode())

    @contextmanager
    def _locked(self, engine_id: str) -> Iterator[Path]:
        folder = self.folder / engine_id
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        fd = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            (folder / "lent").mkdir(exist_ok=True)
            yield folder / "lent"
        finally:
            os.close(fd)


def _refreshed(master: Document, handed: Document, copy: Any, rotating: frozenset[str]) -> Document:
    """`master`, with the tokens that `copy` has changed since it was `handed` out."""
    result = dict(master)
    for key, old in handed.items():
        new = copy.get(key) if isinstance(copy, dict) else None
        if isinstance(old, dict):
            result[key] = _refreshed(master[key], old, new, rotating)
        elif key in rotating and isinstance(new, str | int | float) and new and new != old:
            result[key] = new
    return result


def _read(copy: Path) -> Any:
    try:
        with copy.open("rb") as file:
            return msgspec.json.decode(file.read(_LARGEST))
    except (OSError, ValueError, RecursionError):
        return None


def _overwrite(copy: Path, data: bytes) -> None:
    """In place, because it is mounted, and so that a reader never finds it empty."""
    copy.chmod(0o600)
    with copy.open("r+b", buffering=0) as file:
        file.write(data.ljust(min(copy.stat().st_size, _LARGEST)))
        file.truncate(len(data))
