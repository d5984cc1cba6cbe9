"""Reaching the running daemon."""

import anyio
from anyio.abc import SocketStream

from longrein.config.paths import Paths
from longrein.host.sockets import short_path


async def connect(paths: Paths) -> SocketStream | None:
    """None if no daemon is running."""
    try:
        with short_path(paths.control) as address:
            return await anyio.connect_unix(address)
    except (FileNotFoundError, ConnectionRefusedError):
        return None
