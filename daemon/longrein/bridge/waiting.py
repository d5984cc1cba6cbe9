"""Waiting for a change, and for room on the disk."""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import structlog

from longrein.bridge.failures import is_disk_full
from longrein.store.database import StoreUnwritable

log = structlog.get_logger()
Value = TypeVar("Value")


class Signal:
    """Wakes everybody who is waiting. They look for themselves what has changed."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def fire(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self, timeout_s: float = math.inf) -> None:
        event = self._event = self._event or anyio.Event()
        with anyio.move_on_after(timeout_s):
            await event.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()


async def persist(write: Callable[[], Value]) -> Value:
    """Repeat a write until the disk takes it."""

    async def step() -> Value:
        return write()

    return await persevere(step)


async def persevere(step: Callable[[], Awaitable[Value]]) -> Value:
    """Repeat a step until there is room on the disk for it."""
    while True:
        try:
            return await step()
        except (StoreUnwritable, OSError) as error:
            if isinstance(error, OSError) and not is_disk_full(error):
                raise
            log.warning("waiting for room on the disk", error=str(error))
            await anyio.sleep(1)
