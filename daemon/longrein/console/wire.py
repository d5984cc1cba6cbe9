"""What a terminal and the daemon say to each other, as lines of JSON."""

from msgspec import Struct

from longrein.api.text import Rich


class Say(Struct, frozen=True, tag=True):
    text: str


class Press(Struct, frozen=True, tag=True):
    data: str


class Settle(Struct, frozen=True, tag=True):
    """Answer with `Settled` once all that was said has been answered."""


class Show(Struct, frozen=True, tag=True):
    """A new message, or the new state of one."""

    id: int
    text: Rich
    buttons: tuple[tuple[str, str], ...] = ()
    live: bool = False
    reply_to: int | None = None


class Hide(Struct, frozen=True, tag=True):
    id: int


class Settled(Struct, frozen=True, tag=True):
    pass


Order = Say | Press | Settle
Report = Show | Hide | Settled
