"""Commands that wait for a scope's next message."""

import msgspec
from msgspec.structs import asdict

from longrein.api.messages import Call
from longrein.store.store import Store

EXPECT_S = 600  # A prompt that comes hours later must not be taken for the name of a folder.


class Expectations:
    def __init__(self, store: Store) -> None:
        self._calls = store.space("expected")

    def swap(self, scope: str, call: Call | None, now: float) -> Call | None:
        """Await `call`, or nothing, and return what was awaited until now."""
        stored = self._calls.get(scope)
        if stored or call:
            self._calls.set(scope, call and asdict(call) | {"until": now + EXPECT_S})
        return msgspec.convert(stored, Call) if stored and stored["until"] >= now else None
