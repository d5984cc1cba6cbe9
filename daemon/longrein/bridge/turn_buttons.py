"""The buttons on a turn's own messages."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from longrein.api.command import Invocation
from longrein.api.messages import Button, Call
from longrein.api.work import Conversation, Turn
from longrein.bridge.buttons import ButtonTarget
from longrein.bridge.origin import Origin

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

_CONTINUE = "Your last turn was cut off. Check what is already done, then continue with it:\n\n"
_TAKE_OVER = "Another agent began this and was cut off. Check what is done, then finish it:\n\n"


def turn_button(label: str, verb: str, turn: Turn, *args: str, once: bool = False) -> Button:
    return Button(label, Call(TurnButtons.id, (verb, str(turn.id), *args)), once)


class TurnButtons(ButtonTarget):
    id = ":turn"

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    async def resume(self, use: Invocation, *args: str) -> None:
        bridge, queue = self._bridge, self._bridge.queue
        verb, number, *rest = args
        if not (turn := bridge.store.turns.get(int(number))):
            use.chat.toast("That turn is too old. Send the prompt again.")
            return
        conversation, text = turn.conversation, turn.request.text
        origin = Origin(turn.request.place, use.sender)
        begun = text and conversation.token and turn.request.mode != "compact"
        again = _CONTINUE + text.removeprefix(_CONTINUE) if begun else text
        match verb:
            case "cancel":
                use.chat.toast("Stopping." if queue.cancel(turn.id) else "It has ended already.")
            case "steer":
                runner = queue.runner_of(conversation)
                sent = runner and turn.id in queue.waiting and runner.steer(turn)
                use.chat.toast("Sending it in." if sent else "No turn can take it now; it waits.")
            case "now":
                bridge.holds.set(conversation.engine, None)
                queue.advance()
                queue.announce(conversation.engine)
            case "continue":
                self._again(origin, turn, conversation, again)
            case "retry":
                self._again(origin, turn, conversation, text)
            case "fresh":
                fresh = bridge.router.begin(origin, conversation.context, conversation.engine)
                self._hand_over(origin, turn, fresh, text)
            case "switch":
                other = bridge.router.begin(origin, conversation.context, rest[0])
                self._hand_over(origin, turn, other, _TAKE_OVER + text.removeprefix(_CONTINUE))

    def _again(self, origin: Origin, turn: Turn, conversation: Conversation, text: str) -> None:
        if not text and turn.request.unprompted:
            text = "continue"
        request = replace(turn.request, text=text, sender=origin.sender, ahead=True, notes=())
        with self._bridge.store.transaction():
            self._bridge.router.switch(origin, conversation)
            self._bridge.queue.submit(conversation, request)

    def _hand_over(self, origin: Origin, turn: Turn, conversation: Conversation, text: str) -> None:
        """Run the prompt in another conversation, and after it those that waited behind it."""
        queue = self._bridge.queue
        behind = [t for t in queue.waiting.values() if t.conversation.id == turn.conversation.id]
        self._again(origin, turn, conversation, text)
        for waiting in behind:
            self._bridge.store.turns.move(waiting.id, conversation)
            queue.reload(waiting.id)
        queue.announce(conversation.engine)
        queue.advance()
