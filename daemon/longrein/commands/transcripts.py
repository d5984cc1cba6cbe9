"""Around each turn, its transcript crosses from the terminal and back."""

from collections.abc import Callable

from longrein.api.command import Invocation
from longrein.api.turns import Addition, Hook
from longrein.api.work import Turn


class Transcripts(Hook):
    async def prepare(self, use: Invocation, turn: Turn, report: Callable[[str], None]) -> None:
        await use.history.fetch(turn.conversation, report)

    async def after(self, use: Invocation, turn: Turn) -> Addition:
        use.history.publish(turn)
        return Addition()
