"""The bridge's messages as the fields of Telegram's calls."""

from itertools import accumulate
from typing import Any

from pyrogram.raw import types as T

from longrein.api.messages import Place
from longrein.api.text import Entity, Rich
from longrein.api.transport import Outgoing

_PLAIN_STYLES: dict[str, Any] = {
    "bold": T.MessageEntityBold,
    "italic": T.MessageEntityItalic,
    "strike": T.MessageEntityStrike,
    "code": T.MessageEntityCode,
    "quote": T.MessageEntityBlockquote,
}


def content(message: Outgoing) -> dict[str, Any]:
    rows: list[Any] = [
        T.KeyboardInlineButtonRow(
            buttons=[
                T.KeyboardInlineButton(
                    text=label, type=T.InlineButtonTypeCallback(data=data.encode())
                )
                for label, data in row
            ]
        )
        for row in message.buttons
        if row
    ]
    return {
        "message": message.text.text,
        "entities": _entities(message.text) or None,  # kurigram 2.2.27 miswrites an empty list.
        "reply_markup": T.ReplyInlineMarkup(rows=rows) if rows else None,
    }


def reply_target(place: Place, reply_to: int | None) -> Any:
    target = reply_to or place.topic
    return target and T.InputReplyToMessage(reply_to_msg_id=target, top_msg_id=place.topic)


def _entities(text: Rich) -> list[Any]:
    offsets = [0, *accumulate(2 if character > "\uffff" else 1 for character in text.text)]
    return [_entity(e, offsets[e.start], offsets[e.end] - offsets[e.start]) for e in text.entities]


def _entity(entity: Entity, offset: int, length: int) -> Any:
    if entity.style == "pre":
        return T.MessageEntityPre(offset=offset, length=length, language=entity.detail)
    if entity.style == "link":
        return T.MessageEntityTextUrl(offset=offset, length=length, url=entity.detail)
    return _PLAIN_STYLES[entity.style](offset=offset, length=length)
