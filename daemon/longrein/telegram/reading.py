"""Telegram's messages and taps as the bridge's values. Strangers stop here."""

from collections.abc import Collection
from typing import Any

import structlog
from pyrogram.raw import types as T
from pyrogram.utils import get_peer_id

from longrein.api.incoming import Incoming, Tap
from longrein.api.messages import Place

log = structlog.get_logger()


def place_of(peer: Any) -> Place:
    return Place("telegram", get_peer_id(peer), group=not isinstance(peer, T.PeerUser))


def read_message(raw: Any, bot_id: int, allowed: Collection[int]) -> Incoming | None:
    if not isinstance(raw, T.Message) or raw.out:
        return None
    place = place_of(raw.peer_id)
    sender = getattr(raw.from_id or raw.peer_id, "user_id", None)
    if sender is None or sender not in allowed or place.group:
        log.info("message ignored", sender=sender, chat=place.chat)
        return None
    has_media = raw.media and not isinstance(raw.media, T.MessageMediaWebPage)
    return Incoming(
        key=f"telegram:{bot_id}:{place.chat}:{raw.id}",
        place=place,
        id=raw.id,
        sender=sender,
        text=str(raw.message),
        sent_at=raw.date,
        reply_to=getattr(raw.reply_to, "reply_to_msg_id", None),
        unsupported="attachments" if has_media else None,
    )


def read_tap(raw: Any) -> Tap:
    data = (raw.data or b"").decode(errors="replace")
    return Tap(id=raw.query_id, place=place_of(raw.peer), sender=raw.user_id, data=data)
