"""The Pyrogram client: logging in, and calls whose failures the bridge understands."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from pyrogram import Client, enums, errors

from longrein.api.errors import SetupError
from longrein.api.transport import FloodWait, TryAgain

CALL_S = 10.0


class Bot(Client):
    """Hands raw updates on. Pyrogram's dispatcher would lose some, and fetch more than we need."""

    def __init__(
        self,
        state_dir: Path,
        api_id: int,
        api_hash: str,
        token: str,
        on_updates: Callable[[Any], None],
        on_connect: Callable[[], None],
    ) -> None:
        self.id = int(token.partition(":")[0])
        self.session_file = state_dir / "telegram.session"
        super().__init__(
            "telegram",
            workdir=state_dir,
            api_id=api_id,
            api_hash=api_hash,
            bot_token=token,
            parse_mode=enums.ParseMode.DISABLED,
            workers=1,
            sleep_threshold=0,
            skip_updates=True,
        )
        self._on_updates = on_updates

        async def connected(*_: object) -> None:
            on_connect()

        self.connect_handler = connected

    async def load_session(self) -> None:
        """A session that belongs to another bot is of no use to this token."""
        await self.storage.open()
        other = await self.storage.user_id() not in (None, 0, self.id)
        await self.storage.close()
        if other:
            self.session_file.unlink()
        await super().load_session()  # type: ignore[no-untyped-call]

    async def handle_updates(self, updates: Any) -> None:
        await self.learn(updates)
        self._on_updates(updates)

    async def learn(self, container: Any) -> None:
        """Keep the access hashes without which nobody can be written to."""
        await self.fetch_peers([*getattr(container, "users", ()), *getattr(container, "chats", ())])

    async def log_in(self) -> None:
        try:
            with translated():
                await self.start()
        except (errors.AccessTokenInvalid, errors.AccessTokenExpired):
            raise SetupError(
                "Telegram rejected the bot token.",
                hint="Get a new one from @BotFather, and run `longrein setup`.",
            ) from None
        except (errors.ApiIdInvalid, errors.ApiIdPublishedFlood):
            raise SetupError(
                "Telegram rejected api_id and api_hash.",
                hint="Copy them from https://my.telegram.org/apps, and run `longrein setup`.",
            ) from None

    async def call(self, request: Any, timeout_s: float = CALL_S) -> Any:
        """One try. Refusals are raised as they are."""
        if not self.session or not self.session.is_started.is_set():
            raise TryAgain("not connected")
        with translated():
            return await self.session.send(request, timeout=timeout_s)

    async def peer(self, chat: int) -> Any:
        with translated():
            return await self.resolve_peer(chat)

    async def close(self) -> None:
        """Release whatever a start got as far as taking."""
        steps: list[Callable[[], Awaitable[object]]] = [self.terminate, self.disconnect]
        steps += [self.session.stop] if self.session else []
        steps.append(self.storage.close)
        for step in steps:
            with anyio.move_on_after(2, shield=True), suppress(Exception):
                await step()


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except errors.Flood as error:
        raise FloodWait(float(getattr(error, "seconds", None) or 5)) from None
    except (OSError, errors.InternalServerError, errors.ServiceUnavailable) as error:
        raise TryAgain(type(error).__name__) from None
