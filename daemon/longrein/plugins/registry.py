"""Finding plugins by their entry points. None is imported until it is needed."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Generic, TypeVar

import structlog

from longrein.api.command import Command
from longrein.api.engine import Engine
from longrein.api.errors import UserError
from longrein.api.transport import Transport
from longrein.api.turns import Hook

log = structlog.get_logger()
Kind = TypeVar("Kind")
ID = re.compile(r"[a-z0-9_]{1,32}")
OWN = "longrein"


class Group(Mapping[str, Kind], Generic[Kind]):
    """One kind of plugin by id. Looking up a broken one raises `UserError`."""

    def __init__(self, points: Iterable[EntryPoint], base: type, *, build: bool = True) -> None:
        self.points = {point.name: point for point in points}
        self._base, self._build = base, build
        self._loaded: dict[str, Kind | UserError] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)

    def __contains__(self, name: object) -> bool:
        return name in self.points

    def __getitem__(self, name: str) -> Kind:
        if name not in self._loaded:
            self._loaded[name] = self._load(self.points[name])
        if isinstance(loaded := self._loaded[name], UserError):
            raise loaded.with_traceback(None)
        return loaded

    def _load(self, point: EntryPoint) -> Any:
        try:
            plugin = point.load()
            if not issubclass(plugin, self._base):
                raise TypeError(f"{point.value} is not a subclass of {self._base.__name__}")
            if getattr(plugin, "id", point.name) != point.name:
                raise ValueError(f"its id is {plugin.id!r}, not {point.name!r}")
            return plugin() if self._build else plugin
        except Exception as error:
            log.warning("plugin is broken", plugin=point.name, error=repr(error))
            return UserError(
                f"The plugin {point.name} from {distribution(point)} is broken: {error}",
                hint="Upgrade or remove it. `longrein plugins --load` checks them all.",
            )


class Plugins:
    def __init__(self, enabled: Collection[str] = ()) -> None:
        self._points = entry_points()
        self._enabled = {name.lower() for name in enabled}
        self.engines: Group[Engine] = Group(self._group("engines"), Engine)
        self.commands: Group[Command] = Group(self._group("commands"), Command)
        self.hooks: Group[Hook] = Group(self._group("hooks"), Hook)
        self.transports: Group[type[Transport]] = Group(
            self._group("transports"), Transport, build=False
        )

    def _group(self, kind: str) -> list[EntryPoint]:
        return [
            point
            for point in self._points.select(group=f"longrein.{kind}")
            if ID.fullmatch(point.name)
            and (not self._enabled or distribution(point).lower() in {OWN, *self._enabled})
        ]


def distribution(point: EntryPoint) -> str:
    return point.dist.name if point.dist else ""
