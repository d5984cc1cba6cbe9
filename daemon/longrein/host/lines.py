"""Lines of JSON on a socket: how the command line and the daemon talk."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import anyio
import msgspec
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream

HUNG_UP = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)
_MAX_LINE = 64 * 2**20


class Lines:
    def __init__(self, stream: ByteStream) -> None:
        self._stream, self._buffer = stream, BufferedByteReceiveStream(stream)
        self._sending = anyio.Lock(fast_acquire=True)

    async def send(self, value: object) -> None:
        async with self._sending:
            await self._stream.send(msgspec.json.encode(value) + b"\n")

    async def receive(self, shape: Any = Any) -> Any:
        return msgspec.json.decode(await self._buffer.receive_until(b"\n", _MAX_LINE), type=shape)

    async def each(self, shape: Any = Any) -> AsyncIterator[Any]:
        """Values until the other side hangs up."""
        with suppress(*HUNG_UP):
            while True:
                yield await self.receive(shape)
