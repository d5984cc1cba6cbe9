"""A Telegram bot as a transport."""

import mimetypes
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec
import structlog
from anyio.abc import TaskGroup
from pyrogram import errors
from pyrogram.raw import functions as F
from pyrogram.raw import types as T

from longrein.api.errors import SetupError, UserError
from longrein.api.incoming import Fetched, Tap
from longrein.api.messages import Place
from longrein.api.text import shorten
from longrein.api.transport import (
    FloodWait,
    Gone,
    Inbox,
    Limits,
    Outgoing,
    Transport,
    TryAgain,
    Undeliverable,
    Window,
)
from longrein.config.telegram import Telegram as Settings
from longrein.telegram import writing
from longrein.telegram.client import Bot, translated
from longrein.telegram.reading import read_message, read_tap
from longrein.telegram.updates import Updates

log = structlog.get_logger()
PROBE_S = 10.0
LOGIN_S = 20.0
_MISSED_PROBES = 3  # then the client is rebuilt: its reader can die unnoticed


class Telegram(Transport):
    def __init__(self, settings: Mapping[str, Any], state_dir: Path) -> None:
        super().__init__(settings, state_dir)
        self._config = config = msgspec.convert(settings, Settings)
        needed = ("api_id", "api_hash", "bot_token", "allowed_users")
        if missing := [f"telegram.{key}" for key in needed if not getattr(config, key)]:
            raise SetupError(
                f"The config lacks {', '.join(missing)}.", hint="Run `longrein setup`."
            )
        if not re.fullmatch(r"\d+:[\w-]+", config.bot_token):
            raise SetupError(
                "telegram.bot_token does not look like 123456:ABC.",
                hint="Copy it again from @BotFather.",
            )
        chat = Window(5, 5)
        self.limits = Limits(
            overall=(Window(30, 1),),
            private=(chat,),
            group=(chat, Window(20, 60)),
            private_interval_s=config.edit_interval_s,
            group_interval_s=3.1,
            busy=Window(25, 60),
            slow_interval_s=3.0,
        )
        self._bot_id = int(config.bot_token.partition(":")[0])
        self._bot: Bot | None = None

    def owners(self) -> list[Place]:
        return [Place("telegram", user) for user in self._config.allowed_users]

    def reconfigure(self, settings: Mapping[str, Any]) -> None:
        users = msgspec.convert(settings, Settings).allowed_users
        self._config = msgspec.structs.replace(self._config, allowed_users=users)

    async def run(self, inbox: Inbox) -> None:
        async with anyio.create_task_group() as tasks:

            def read(raw: Any) -> Any:
                return read_message(raw, self._bot_id, self._config.allowed_users)

            self._updates = Updates(self._bot_id, inbox, read, partial(self._tapped, inbox, tasks))
            pause_s = 0.5
            while True:
                try:
                    await self._serve(inbox)
                    pause_s = 0.5
                except FloodWait as wait:
                    pause_s = wait.seconds + 1
                except (TryAgain, TimeoutError, errors.RPCError) as error:
                    log.warning("Telegram cannot be reached", why=repr(error))
                    pause_s = min(2 * pause_s, 15)
                await _pause(inbox, pause_s)

    async def _serve(self, inbox: Inbox) -> None:
        """One client, for as long as it answers."""
        config, updates = self._config, self._updates
        early: list[Any] = []  # Until the bot knows its name, it cannot read a command.
        bot = Bot(
            self.state_dir,
            config.api_id,
            config.api_hash,
            config.bot_token,
            lambda pushed: (updates.push if self._bot else early.append)(pushed),
            updates.fall_behind,
        )
        try:
            with anyio.fail_after(LOGIN_S):
                await bot.log_in()
            self._bot, self.name = bot, getattr(bot.me, "username", None) or ""
            for pushed in early:
                updates.push(pushed)
            await self._listen(bot, inbox)
        except errors.Unauthorized:
            bot.session_file.unlink(missing_ok=True)  # Logging in again tells if the token holds.
            raise
        finally:
            self._bot = None
            await bot.close()

    async def _listen(self, bot: Bot, inbox: Inbox) -> None:
        missed, menu = 0, None
        while missed < _MISSED_PROBES:
            try:
                await self._updates.catch_up(bot)
                missed = 0
                inbox.connected(True)
                if menu != (menu := inbox.menu()):
                    await self._publish(bot, menu)
            except FloodWait as wait:
                await _pause(inbox, wait.seconds + 1, up=True)
                continue
            except TryAgain:
                missed += 1
                inbox.connected(False)
            except UserError as error:
                log.warning("messages wait at Telegram", why=str(error))
                await _pause(inbox, 1, up=True)
                continue
            await self._updates.rest(missed or PROBE_S)

    async def _publish(self, bot: Bot, menu: list[tuple[str, str]]) -> None:
        commands: list[Any] = [
            T.BotCommand(command=name, description=shorten(text, 256) or name)
            for name, text in menu
            if re.fullmatch(r"[a-z0-9_]{1,32}", name)
        ]
        scope = T.BotCommandScopeDefault()
        with suppress(errors.BadRequest, FloodWait, TryAgain):
            await bot.call(
                F.bots.SetBotCommands(scope=scope, lang_code="", commands=commands[:100])
            )

    def _tapped(self, inbox: Inbox, tasks: TaskGroup, raw: Any) -> None:
        tap = read_tap(raw)
        if tap.sender in self._config.allowed_users:
            inbox.tap(tap)
        else:
            log.info("tap ignored", sender=tap.sender, chat=tap.place.chat)
            tasks.start_soon(self.answer, tap, "You are not one of this bot's allowed users.")

    async def send(self, place: Place, message: Outgoing, key: int) -> int:
        fields = {
            "random_id": key,
            "silent": message.silent or None,
            "reply_to": writing.reply_target(place, message.reply_to),
        }
        if document := message.document:
            with translated():
                file = await self._connected().save_file(document.path)
            if file is None:
                raise TryAgain("the upload broke off")
            media = T.InputMediaUploadedDocument(
                file=file,
                mime_type=mimetypes.guess_type(document.name)[0] or "application/octet-stream",
                attributes=[T.DocumentAttributeFilename(file_name=document.name)],
                force_file=True,
            )
            sent = await self._write(F.messages.SendMedia, place, message, media=media, **fields)
        else:
            sent = await self._write(
                F.messages.SendMessage, place, message, no_webpage=True, **fields
            )
        if isinstance(sent, T.UpdateShortSentMessage):
            return sent.id
        return next(u.id for u in sent.updates if isinstance(u, T.UpdateMessageID))

    async def edit(self, place: Place, message_id: int, message: Outgoing) -> None:
        await self._write(F.messages.EditMessage, place, message, id=message_id, no_webpage=True)

    async def delete(self, place: Place, message_id: int) -> None:
        bot = self._connected()
        with suppress(errors.BadRequest, errors.Forbidden):
            self._updates.push(
                await bot.call(F.messages.DeleteMessages(id=[message_id], revoke=True))
            )

    async def answer(self, tap: Tap, text: str) -> None:
        request = F.messages.SetBotCallbackAnswer(
            query_id=tap.id, cache_time=0, message=shorten(text, 190) or None, alert=len(text) > 60
        )
        with suppress(errors.RPCError, TryAgain, FloodWait):
            await self._connected().call(request)

    async def fetch(self, place: Place, message_id: int) -> Fetched | None:
        while True:
            try:
                request = F.messages.GetMessages(id=[T.InputMessageID(id=message_id)])
                [found] = (await self._connected().call(request)).messages
            except (TryAgain, FloodWait) as error:
                await anyio.sleep(getattr(error, "seconds", 0) + 1)
                continue
            return (
                Fetched(str(found.message), bool(found.out))
                if isinstance(found, T.Message)
                else None
            )

    def _connected(self) -> Bot:
        if self._bot is None:
            raise TryAgain("not connected")
        return self._bot

    async def _write(self, method: Any, place: Place, message: Outgoing, **fields: Any) -> Any:
        bot, fields = self._connected(), fields | writing.content(message)
        try:
            fields["peer"] = await bot.peer(place.chat)
            try:
                result = await bot.call(method(**fields))
            except errors.BadRequest as error:
                if not re.search("ENTIT|URL", str(error.ID or error.value)):
                    raise
                result = await bot.call(method(**fields | {"entities": None}))
        except errors.MessageNotModified:
            return None
        except errors.MessageIdInvalid:
            raise Gone from None
        except errors.Unauthorized:
            raise TryAgain("logged out") from None
        except errors.RPCError as error:
            raise Undeliverable(error.ID or str(error.value)) from None
        self._updates.push(result)
        return result


async def _pause(inbox: Inbox, seconds: float, *, up: bool = False) -> None:
    """Wait, and keep reporting: silence would mean that the daemon has hung."""
    with anyio.move_on_after(seconds):
        while True:
            inbox.connected(up)
            await anyio.sleep(PROBE_S)
