"""When the next call to a chat may go."""

import math
from collections import deque
from dataclasses import dataclass, field

from longrein.api.transport import Limits, Window

WARY_S = 120.0  # how long a chat stays slow once a flood wait has passed
_MEMORY = 256  # more calls than any window holds


@dataclass(slots=True)
class _Chat:
    calls: deque[float] = field(default_factory=lambda: deque(maxlen=_MEMORY))
    edits: deque[float] = field(default_factory=lambda: deque(maxlen=_MEMORY))
    began_at: float = -math.inf
    paused_until: float = -math.inf
    wary_until: float = -math.inf
    failures: int = 0
    in_flight: bool = False


class Pacer:
    """Sliding windows over one transport's calls, with one call at a time in each chat.

    A call is counted when it ends: the service saw it no later than that, so a slow network
    cannot make two calls land closer together than they were counted.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._chats: dict[int, _Chat] = {}
        self._calls: deque[float] = deque(maxlen=_MEMORY)
        self._in_flight = 0

    def free_at(self, chat: int) -> float:
        """When a call that no window counts, such as a deletion, may go."""
        state = self._chat(chat)
        return math.inf if state.in_flight else state.paused_until

    def ready_at(self, chat: int, now: float, *, group: bool, progress: bool) -> float:
        """When a send or an edit may go. Progress also keeps its distance from the last call."""
        state, limits = self._chat(chat), self._limits
        at = max(
            self.free_at(chat),
            _opens_at(limits.overall, self._calls, self._in_flight),
            _opens_at(limits.group if group else limits.private, state.calls),
        )
        if not progress:
            return at
        interval_s = limits.group_interval_s if group else limits.private_interval_s
        if now < state.wary_until or (limits.busy and _opens_at((limits.busy,), state.edits) > now):
            interval_s = max(interval_s, limits.slow_interval_s)
        return max(at, state.began_at + interval_s)

    def begin(self, chat: int, now: float, *, counted: bool = True) -> None:
        state = self._chat(chat)
        state.in_flight = True
        if counted:
            state.began_at = now
            self._in_flight += 1

    def end(self, chat: int, now: float, *, counted: bool = True, edit: bool = False) -> None:
        state = self._chat(chat)
        state.in_flight = False
        if counted:
            self._in_flight -= 1
            self._calls.append(now)
            state.calls.append(now)
        if edit:
            state.edits.append(now)

    def succeeded(self, chat: int) -> None:
        self._chat(chat).failures = 0

    def failed(self, chat: int, now: float) -> None:
        state = self._chat(chat)
        state.paused_until = now + min(2.0, 0.25 * 2 ** min(state.failures, 8))
        state.failures += 1

    def flooded(self, chat: int, now: float, seconds: float) -> None:
        state = self._chat(chat)
        state.paused_until = now + seconds + 1  # Telegram rounds its waits down.
        state.wary_until = state.paused_until + WARY_S

    def _chat(self, chat: int) -> _Chat:
        return self._chats.get(chat) or self._chats.setdefault(chat, _Chat())


def _opens_at(windows: tuple[Window, ...], calls: deque[float], in_flight: int = 0) -> float:
    at = -math.inf
    for window in windows:
        room = window.calls - in_flight
        if room <= 0:
            return math.inf
        if len(calls) >= room:
            at = max(at, calls[-room] + window.seconds)
    return at
