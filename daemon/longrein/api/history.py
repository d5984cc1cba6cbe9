"""How a command reads past conversations."""

from typing import Protocol


class History(Protocol):
    pass
