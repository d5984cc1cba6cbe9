"""Reading Telegram's updates in order, and catching up on those that were missed.

Private chats share one sequence, numbered by `pts`, and each supergroup has its own. A message is
taken only when all before it have been, and it is stored together with the new position.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import anyio
import structlog
from pyrogram import errors
from pyrogram.raw import functions as F
from pyrogram.raw import types as T
from pyrogram.utils import get_channel_id

from longrein.api.errors import UserError
from longrein.api.incoming import Incoming
from longrein.api.transport import Inbox, TryAgain
from longrein.telegram.client import Bot

log = structlog.get_logger()
COMMON = 0
_FORGOTTEN = "Telegram no longer has all the messages that were missed"
_NEW = (T.UpdateNewMessage, T.UpdateNewChannelMessage)
_EDITS = (T.UpdateEditMessage, T.UpdateEditChannelMessage)
_SHORT = (T.UpdateShortMessage, T.UpdateShortChatMessage, T.UpdatesTooLong)  # no access hash
_MOVED, _DATE = "moved:", "date"
_CHANNEL_LIMIT = 100_000  # a bot's most. Of a longer gap, our own edits included, little is sent.


class Updates:
    def __init__(
        self,
        bot_id: int,
        inbox: Inbox,
        read: Callable[[Any, bool], Incoming | None],
        on_tap: Callable[[Any], None],
    ) -> None:
        self._inbox, self._read, self._on_tap = inbox, read, on_tap
        self._prefix = f"{bot_id}:"
        self._pts = _by_chat(inbox.cursors(), self._prefix)
        self.moves = _by_chat(inbox.cursors(), _MOVED)  # the new ids of groups
        # When all had last been read. Telegram names the supergroups with news since then.
        self._date = inbox.cursors().get(_DATE, 0)
        self._early: dict[int, dict[int, tuple[int, list[Any]]]] = {}  # by box and first pts
        self._behind: set[int] = set()
        self._wanted = anyio.Event()

    def push(self, containers: Iterable[Any]) -> None:
        """Take what Telegram pushed, or what it answered to one of our own calls."""
        for update in unpacked(containers):
            if isinstance(update, _SHORT):
                self.fall_behind(COMMON)
            elif isinstance(update, T.UpdateBotCallbackQuery):
                self._on_tap(update)
            elif isinstance(update, T.UpdateChannelTooLong):
                self._note_channel(update)
            else:
                self._place(_box(update), update)
        for box in [box for box, early in self._early.items() if early]:
            self._drain(box)

    def skip(self, channel: int | None, affected: Any) -> None:
        """Pass over a deletion of ours, whose answer does not say where it was."""
        self._place(channel or COMMON, affected)
        self._drain(channel or COMMON)

    def _place(self, box: int, update: Any) -> None:
        if getattr(update, "pts_count", 0):
            start = update.pts - update.pts_count
            if box != COMMON:
                self._pts.setdefault(box, start)
            messages = [update.message] if isinstance(update, _NEW) else _edits([update])
            self._early.setdefault(box, {})[start] = update.pts, messages

    def fall_behind(self, box: int | None = None) -> None:
        self._behind |= {COMMON, *self._pts} if box is None else {box}
        self._wanted.set()

    async def rest(self, seconds: float) -> None:
        """Until there is something to catch up on."""
        with anyio.move_on_after(seconds):
            await self._wanted.wait()
            await anyio.sleep(0.02)  # The answer to a call of ours may be about to fill the gap.
        self._wanted = anyio.Event()

    async def catch_up(self, bot: Bot) -> None:
        """Fetch what is missing. With nothing missing, this is the probe of the connection."""
        state = await bot.call(F.updates.GetState())
        self._date = self._date or state.date
        if COMMON not in self._pts:
            first = min(self._early.get(COMMON, ()), default=state.pts)
            self._take(COMMON, [], min(first, state.pts))
            self._drain(COMMON)
        if state.pts != self._pts[COMMON]:
            self._behind.add(COMMON)
        while boxes := self._behind | {box for box, early in self._early.items() if early}:
            box = COMMON if COMMON in boxes else min(boxes)
            self._behind.discard(box)
            before = self._pts[box]
            try:
                await (self._fetch_common(bot, state) if box == COMMON else self._fetch(bot, box))
            except BaseException:
                self._behind.add(box)
                raise
            self._drain(box)
            if self._pts.get(box) == before:
                self._skip_gap(box)
        self._date = state.date

    async def _fetch_common(self, bot: Bot, state: Any) -> None:
        while True:
            request = F.updates.GetDifference(pts=self._pts[COMMON], date=self._date, qts=state.qts)
            try:
                page = await bot.call(request)
            except (errors.PersistentTimestampInvalid, errors.PersistentTimestampEmpty):
                page = T.updates.DifferenceTooLong(pts=state.pts)
            if isinstance(page, T.updates.DifferenceEmpty):
                return
            if isinstance(page, T.updates.DifferenceTooLong):
                log.warning(_FORGOTTEN)
                self._pts[COMMON] = page.pts
                self._take(COMMON, [], page.pts)
                return
            await bot.learn(page)
            for update in page.other_updates:
                if isinstance(update, T.UpdateChannelTooLong):
                    self._note_channel(update)
            reached = getattr(page, "state", None) or page.intermediate_state
            self._take(COMMON, [*page.new_messages, *_edits(page.other_updates)], reached.pts)
            if not isinstance(page, T.updates.DifferenceSlice):
                return

    async def _fetch(self, bot: Bot, box: int) -> None:
        while True:
            try:
                page = await bot.call(
                    F.updates.GetChannelDifference(
                        channel=await bot.channel(box),
                        filter=T.ChannelMessagesFilterEmpty(),
                        pts=self._pts[box],
                        limit=_CHANNEL_LIMIT,
                    )
                )
            except (errors.BadRequest, errors.Forbidden, errors.NotAcceptable):
                return  # The bot has left the group.
            await bot.learn(page)
            if isinstance(page, T.updates.ChannelDifferenceTooLong):
                log.warning(_FORGOTTEN, chat=box)
                self._take(
                    box, sorted(page.messages, key=lambda m: m.id), getattr(page.dialog, "pts", 0)
                )
            else:
                edits = _edits(getattr(page, "other_updates", ()))
                self._take(box, [*getattr(page, "new_messages", ()), *edits], page.pts)
            if page.final:
                return

    def _note_channel(self, update: Any) -> None:
        box = get_channel_id(update.channel_id)
        if box not in self._pts:
            self._pts[box] = update.pts or 1
            with suppress(UserError):  # The store is full, and catching up will write it.
                self._take(box, [], self._pts[box])
        self.fall_behind(box)

    def _drain(self, box: int) -> None:
        """Take all that follows on without a gap."""
        early, reached, starts = self._early.get(box, {}), self._pts.get(box, -1), []
        for start in sorted(early):
            if start > reached:
                break
            starts.append(start)
            reached = max(reached, early[start][0])
        with suppress(UserError, TryAgain):  # The store is full. Telegram keeps them meanwhile.
            if starts:
                self._take(box, [m for at in starts for m in early[at][1]], reached, lazily=True)
            for start in starts:
                del early[start]
        if early:
            self._wanted.set()

    def _skip_gap(self, box: int) -> None:
        """Telegram has nothing for the gap, so what came after it is next."""
        if early := self._early.get(box):
            end, messages = early[start := min(early)]
            self._take(box, messages, end)
            del early[start]

    def _take(self, box: int, messages: Iterable[Any], pts: int, *, lazily: bool = False) -> None:
        pts = max(pts, self._pts.get(box, 0))
        read = [
            found
            for raw in messages
            if (found := self._read(*((raw.message, True) if _edits([raw]) else (raw, False))))
        ]
        moves = {found.moved_from: found.place.chat for found in read if found.moved_from}
        if read or not lazily:  # Our own edits move the position, and are not worth a write each.
            cursors = {f"{_MOVED}{old}": new for old, new in moves.items()}
            self._inbox.accept(read, cursors | {f"{self._prefix}{box}": pts, _DATE: self._date})
        self._pts[box] = pts
        self.moves |= moves


def unpacked(containers: Iterable[Any]) -> Iterator[Any]:
    for container in containers:
        yield from getattr(container, "updates", [getattr(container, "update", container)])


def _edits(updates: Iterable[Any]) -> list[Any]:
    return [update for update in updates if isinstance(update, _EDITS)]


def _by_chat(cursors: dict[str, int], prefix: str) -> dict[int, int]:
    named = ((name, value) for name, value in cursors.items() if name.startswith(prefix))
    return {int(name.removeprefix(prefix)): value for name, value in named}


def _box(update: Any) -> int:
    peer = getattr(getattr(update, "message", None), "peer_id", update)
    channel = getattr(peer, "channel_id", None)
    return get_channel_id(channel) if channel else COMMON
