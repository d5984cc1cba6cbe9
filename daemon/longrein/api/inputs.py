"""What an agent is told."""

from typing import Literal

from msgspec import Struct

Mode = Literal["work", "plan", "compact"]


class Image(Struct, frozen=True):
    mime: str
    base64: str


class Prompt(Struct, frozen=True, tag=True):
    """Begin a turn. `id` is a UUID. With mode `compact`, the text is the summary's focus."""

    id: str
    text: str
    images: tuple[Image, ...] = ()
    mode: Mode = "work"
    typed: bool = True  # false for text that the person did not write: it is never a command


class Steer(Struct, frozen=True, tag=True):
    """Add to the running turn. Unless `Steered` says so before the turn ends, it was refused."""

    id: str
    text: str
    images: tuple[Image, ...] = ()
    typed: bool = True


class Answer(Struct, frozen=True, tag=True):
    """The answer to the ask with this id.

    An approval is allowed, or denied with an optional reason in `text`. Questions are allowed,
    with a tuple of `choices` for each, or turned back with `text`. A plan is allowed (implement
    it), denied with feedback in `text` (refine it), or denied with none (discard it and stop).
    """

    id: str
    allow: bool
    text: str = ""
    choices: tuple[tuple[str, ...], ...] = ()


class Interrupt(Struct, frozen=True, tag=True):
    """End the turn and its running command, and keep the conversation."""


class StopTask(Struct, frozen=True, tag=True):
    """End a background task."""

    id: str


Input = Prompt | Steer | Answer | Interrupt | StopTask
