"""What longrein writes in a chat."""

from msgspec import Struct

from longrein.api.text import Rich


class Place(Struct, frozen=True):
    """A chat, or one topic of it."""

    transport: str
    chat: int
    topic: int | None = None
    group: bool = False


class Call(Struct, frozen=True):
    """A stored call of `Command.resume`, made later by a tap or a typed answer."""

    command: str
    args: tuple[str, ...] = ()


class Button(Struct, frozen=True):
    """It works for as long as its message shows it, across restarts too.

    A tap on a button with `once` first takes all buttons off the message.
    """

    label: str
    call: Call
    once: bool = False


Keyboard = tuple[tuple[Button, ...], ...]


class Document(Struct, frozen=True):
    """A file to send, read from a path that no agent can write."""

    name: str
    path: str


class Message(Struct, frozen=True, omit_defaults=True):
    """With a `document`, the text is its caption. A reply to the message makes `on_reply`."""

    text: Rich
    buttons: Keyboard = ()
    document: Document | None = None
    on_reply: Call | None = None
    silent: bool = False
