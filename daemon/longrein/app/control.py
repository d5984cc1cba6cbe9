"""The private socket on which the command line reaches a running daemon.

A client's first line is `{"op": NAME, ...}`; the rest of the connection belongs to that handler.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketStream, TaskStatus

from longrein.bridge.failures import explain
from longrein.host.lines import HUNG_UP, Lines
from longrein.host.sockets import short_path

Handler = Callable[[Lines, dict[str, Any]], Awaitable[None]]


async def serve_control(
    path: Path,
    handlers: Mapping[str, Handler],
    *,
    task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
) -> None:
    async def serve(stream: SocketStream) -> None:
        async with stream:
            client = Lines(stream)
            try:
                request = await client.receive(dict[str, Any])
                await handlers[request["op"]](client, request)
            except HUNG_UP:
                return
            except Exception as error:
                with suppress(*HUNG_UP):
                    await client.send({"error": explain(error)})

    with short_path(path) as address:
        listener = await anyio.create_unix_listener(address, mode=0o600)
    try:
        async with listener:
            task_status.started()
            await listener.serve(serve)
    finally:
        path.unlink(missing_ok=True)
