"""Calling the plugins that work around every turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from longrein.api.errors import UserError
from longrein.api.text import Rich, lines
from longrein.api.turns import Addition, Hook
from longrein.api.work import Turn
from longrein.bridge.failures import explain
from longrein.bridge.origin import Origin
from longrein.bridge.use.invocation import Use

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

HOOK_S = 600  # Stop does not reach a hook, which may be saving work


@contextmanager
def _limited(hook: Hook) -> Iterator[None]:
    with anyio.move_on_after(HOOK_S):
        yield
        return
    raise UserError(
        f"The hook {type(hook).__name__} did not finish within {HOOK_S} s.",
        hint="The turn went on without it.",
    )


class Hooks:
    """Only `prepare` can fail a turn. Another failure is shown, and the turn goes on."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    async def prepare(self, turn: Turn, report: Callable[[str], None]) -> None:
        for hook, use in self._each(turn):
            await hook.prepare(use, turn, report)

    async def before_tools(self, turn: Turn) -> list[str]:
        notes = []
        for hook, use in self._each(turn):
            try:
                with _limited(hook):
                    await hook.before_tools(use, turn)
            except Exception as error:
                notes.append(explain(error))
        return notes

    async def after(self, turn: Turn) -> Addition:
        added = []
        for hook, use in self._each(turn):
            try:
                with _limited(hook):
                    added.append(await hook.after(use, turn))
            except Exception as error:
                added.append(Addition(Rich(explain(error))))
        buttons = tuple(row for addition in added for row in addition.buttons)
        texts = dict.fromkeys(addition.text for addition in added)  # One cause may fail them all.
        return Addition(lines(*texts), buttons)

    def changed(self, turn: Turn) -> None:
        for hook, use in self._each(turn):
            try:
                hook.changed(use, turn)
            except Exception as error:
                explain(error)

    def _each(self, turn: Turn) -> Iterator[tuple[Hook, Use]]:
        request, hooks = turn.request, self._bridge.plugins.hooks
        origin = Origin(request.place, request.sender, None, None, turn.conversation, request)
        for name in hooks:
            with suppress(UserError):  # A broken one is reported where plugins are listed.
                yield hooks[name], Use(self._bridge, origin, name)
