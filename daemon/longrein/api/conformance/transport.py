"""What the bridge relies on when it sends, and repeats what may not have arrived."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from longrein.api.conformance.rules import require
from longrein.api.messages import Place
from longrein.api.text import Rich
from longrein.api.transport import Gone, Outgoing, Transport


async def check_transport(
    transport: Transport, place: Place, shown: Callable[[], Sequence[str]]
) -> None:
    """`transport` is running, `place` is an empty chat, and `shown` gives the texts now in it.

    The calls are not paced, so the service behind it should be one with no limits.
    """
    first = Outgoing(text=Rich("*plain* <b>text</b> `too` 🙂"), buttons=((("Stop", "1:0"),),))
    sent = await transport.send(place, first, key=1)
    require([*shown()] == [first.text.text], "Text is shown as it is, never read as markup.")
    await transport.send(place, first, key=1)
    require(len(shown()) == 1, "A send that is repeated with its key shows once.")

    longest = Outgoing(text=Rich("x" * transport.limits.text))
    for _ in range(2):  # An edit that changes nothing is no error.
        await transport.edit(place, sent, longest)
    require([*shown()] == [longest.text.text], "An edit replaces the text, up to `limits.text`.")

    other = await transport.send(place, Outgoing(text=Rich("reply"), reply_to=sent), key=2)
    require(other != sent, "Each message has an id of its own.")
    await transport.delete(place, sent)
    with suppress(Gone):
        await transport.delete(place, sent)
    require([*shown()] == ["reply"], "A deleted message is no longer shown.")
    with suppress(Gone):
        await transport.edit(place, sent, first)
        require(False, "An edit of a deleted message raises `Gone`.")
    await transport.send(place, Outgoing(text=Rich("late"), reply_to=sent), key=3)
    require([*shown()] == ["reply", "late"], "A reply to a deleted message is still delivered.")
