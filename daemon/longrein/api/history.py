"""How a command reads past conversations."""

from typing import Literal, Protocol

from msgspec import Struct

from longrein.api.work import Context


class Said(Struct, frozen=True):
    role: Literal["user", "assistant"]
    text: str
    mark: str = ""  # where a fork can end: see `Setup.fork_at`


class Transcript(Struct, frozen=True):
    said: tuple[Said, ...] = ()
    title: str = ""  # if the engine or the person has given it one


class Past(Struct, frozen=True, kw_only=True):
    """A conversation that can be resumed, from a chat or a terminal."""

    engine: str
    token: str
    context: Context
    title: str
    messages: int
    at: float


class Folder(Struct, frozen=True):
    path: str
    conversations: int
    at: float


class History(Protocol):
    pass
