"""Which conversations a project has, be they from a chat or a terminal."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import msgspec

from longrein.api.errors import UserError
from longrein.api.history import Folder, Past
from longrein.api.state import Transcripts
from longrein.api.text import shorten
from longrein.api.work import Context, Turn
from longrein.config.schema import Project
from longrein.host.shelf import Entry, Shelf
from longrein.host.worktrees import worktrees_folder

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

_TITLE = 200


class Catalogue:
    """Chat conversations are copied out after each turn, so the terminal's shelves have them all.

    Those of an engine whose transcripts cannot cross are noted in the store.
    """

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._noted = bridge.store.space("history")
        self._shelves: dict[str, Shelf] = {}

    def shelf(self, engine_id: str) -> Shelf | None:
        """The terminal's."""
        if engine_id not in self._shelves and (kind := self._kind(engine_id)):
            self._shelves[engine_id] = Shelf(self._bridge.host.paths.home, kind, trusted=True)
        return self._shelves.get(engine_id)

    def note(self, turn: Turn) -> None:
        conversation = turn.conversation
        key = f"{conversation.context.project} {conversation.engine} {conversation.token}"
        before = self._noted.get(key, {})
        past = Past(
            engine=conversation.engine,
            token=conversation.token or "",
            context=conversation.context,
            title=before.get("title") or shorten(turn.request.text, _TITLE),
            messages=before.get("messages", 0) + 2,
            at=turn.started_at or turn.created_at,
        )
        self._noted.set(key, msgspec.to_builtins(past))

    def context_of(self, engine_id: str, token: str) -> Context | None:
        """Where a terminal's conversation took place, if that is in a project."""
        directory = self.directory_of(engine_id, token)
        return self.context_at(directory) if directory else None

    def context_at(self, directory: str) -> Context | None:
        return _context(self._bridge.projects.all(), directory)

    def directory_of(self, engine_id: str, token: str) -> str | None:
        shelf = self.shelf(engine_id)
        path = shelf.find(token) if shelf else None
        return shelf.directory(path) or "" if shelf and path else None

    async def folders(self) -> list[Folder]:
        shelf = self.shelf("claude")
        return await anyio.to_thread.run_sync(_folders, shelf) if shelf else []

    async def count(self, alias: str) -> int:
        found = self._found(alias)
        return await anyio.to_thread.run_sync(lambda: sum(1 for _ in found))

    async def past(self, alias: str, start: int, limit: int) -> list[Past]:
        found = self._found(alias)

        def read() -> list[Past]:
            return [
                each if isinstance(each, Past) else _summary(*each)
                for each in islice(found, start, start + limit)
            ]

        return await anyio.to_thread.run_sync(read)

    def _kind(self, engine_id: str) -> Transcripts | None:
        with suppress(UserError):  # A broken plugin is reported where plugins are listed.
            return self._bridge.engine(engine_id).state.transcripts
        return None

    def _found(self, alias: str) -> Iterator[Past | tuple[str, Shelf, Entry, Context]]:
        """The latest first. It reads the store now, and the files only when it is iterated."""
        project, projects = self._bridge.projects.get(alias), self._bridge.projects.all()
        noted = msgspec.convert(list(self._noted.items(f"{alias} ").values()), list[Past])
        shelves = {name: self.shelf(name) for name in self._bridge.plugins.engines}
        roots = (project.path, str(worktrees_folder(project)))

        def found() -> Iterator[Past | tuple[str, Shelf, Entry, Context]]:
            rows: list[tuple[str, Shelf | None, Entry | Past]] = [("", None, p) for p in noted]
            for name, shelf in shelves.items():
                if shelf:
                    prefixes = tuple(
                        (shelf.kind.folder(root) or "").rstrip("-")[:100] for root in roots
                    )
                    rows += [(name, shelf, entry) for entry in shelf.entries(prefixes)]
            context_at = cache(lambda directory: _context(projects, directory))
            for name, shelf, row in sorted(rows, key=lambda row: row[2].at, reverse=True):
                if isinstance(row, Past):
                    yield row
                elif shelf and (directory := shelf.directory(row.path)):
                    context = context_at(directory)
                    if context and projects[context.project].path == project.path:
                        yield name, shelf, row, Context(alias, context.branch)

        return found()


def _context(projects: dict[str, Project], directory: str) -> Context | None:
    """The innermost project that holds a directory, and the branch if it is in a worktree."""
    path = Path(directory)
    by_folder = {worktrees_folder(project): alias for alias, project in projects.items()}
    by_path = {Path(project.path): alias for alias, project in projects.items()}
    checkout = None
    for folder in (path, *path.parents):
        if folder in by_path:
            own = checkout is None or os.path.isfile(checkout / ".git")  # As a submodule's is.
            return Context(by_path[folder]) if own else None
        if folder in by_folder and folder != path:
            return Context(by_folder[folder], str((checkout or path).relative_to(folder)))
        if os.path.lexists(folder / ".git"):
            checkout = folder
    return None


@lru_cache(maxsize=1024)
def _summary(engine: str, shelf: Shelf, entry: Entry, context: Context) -> Past:
    transcript = shelf.read(entry.path)
    title = transcript.title or next((said.text for said in transcript.said), "")
    return Past(
        engine=engine,
        token=entry.token,
        context=context,
        title=shorten(title, _TITLE),
        messages=len(transcript.said),
        at=entry.at,
    )


def _folders(shelf: Shelf) -> list[Folder]:
    counts: Counter[str] = Counter()
    latest: dict[str, float] = {}
    for entry in shelf.entries():
        if directory := shelf.directory(entry.path):
            counts[directory] += 1
            latest.setdefault(directory, entry.at)
    return [Folder(path, counts[path], at) for path, at in latest.items() if os.path.isdir(path)]
