"""What people do in a chat."""

from msgspec import Struct

from longrein.api.messages import Place


class Incoming(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A message from a person whom the transport obeys."""

    key: str  # the same on every delivery of this message, and never used for another
    place: Place
    id: int
    sender: int
    text: str
    sent_at: float
    reply_to: int | None = None
    unsupported: str | None = None  # names content that longrein cannot act on
    folder: str | None = None  # where a terminal stands
    unattended: bool = False  # nobody is there to answer an ask


class Tap(Struct, frozen=True, kw_only=True):
    """A button press. `data` is what the transport was given with that button."""

    id: int
    place: Place
    sender: int
    data: str


class Fetched(Struct, frozen=True):
    """An earlier message, as the transport has it now."""

    text: str
    own: bool
