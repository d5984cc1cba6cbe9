"""What /cancel can stop before there is a turn: transfers, and the messages behind them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import anyio

from longrein.api.errors import UserError
from longrein.api.incoming import Attachment
from longrein.bridge.origin import Origin
from longrein.core import pieces


class Underway:
    def __init__(self) -> None:
        self._scopes: dict[anyio.CancelScope, tuple[Origin, set[int]]] = {}

    @contextmanager
    def stoppable(self, origin: Origin, files: Iterable[Attachment] = ()) -> Iterator[None]:
        """A stop raises a `UserError`, even if the block has reached its end meanwhile."""
        messages = {file.message for file in files}
        messages |= {piece.id for piece in pieces.of(origin.message)} if origin.message else set()
        with anyio.CancelScope() as scope:
            self._scopes[scope] = origin, messages
            try:
                yield
            finally:
                del self._scopes[scope]
        if scope.cancel_called:
            raise UserError("Cancelled.", hint="Send it again if it is still needed.")

    def stop(self, asker: Origin, *, replied_only: bool) -> bool:
        """A reply may be to the prompt, to its file, or to the message that shows the progress."""
        meant = asker.about.reply_to if asker.about else asker.message and asker.message.reply_to
        found = [
            scope
            for scope, (origin, messages) in self._scopes.items()
            if origin.place == asker.place
            and (meant in messages if meant or replied_only else origin.sender == asker.sender)
        ]
        for scope in found:
            scope.cancel()
        return bool(found)
