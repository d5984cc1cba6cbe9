"""Conversations that move between the chat and a terminal."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import anyio
from msgspec.structs import replace

from longrein.api.errors import UserError
from longrein.api.history import Said
from longrein.api.messages import Place
from longrein.api.work import Conversation, Turn
from longrein.bridge.catalogue import Catalogue
from longrein.bridge.failures import explain
from longrein.host import attached
from longrein.host.crossing import Crossing
from longrein.host.shelf import Shelf

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge

ATTACHED = "the conversation is open in a terminal"
_REMEMBERED = 200
_WRITTEN_WITHIN_S = (0.0, 0.3, 2.0)  # An engine writes a turn's last lines after it has answered.
_PARTED = (
    "This conversation went on both here and in a terminal. The {newer} is newer and stands;"
    " the other is kept as a .parted file beside the {older} transcript."
)


class History:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.catalogue = Catalogue(bridge)
        self._crossings = WeakValueDictionary[tuple[str, str, str], Crossing]()
        self._recent: deque[Crossing] = deque(maxlen=_REMEMBERED)  # others last while in use
        self._complained: set[str] = set()

    async def said(self, conversation: Conversation) -> list[Said]:
        shelf, token = self.catalogue.shelf(conversation.engine), conversation.token
        if not shelf or not token:
            return []
        self._check_project(conversation)
        await self.copy_out(conversation, None)
        transcript = await anyio.to_thread.run_sync(lambda: shelf.read(shelf.find(token)))
        marks = [said.mark for said in transcript.said]
        end = marks.index(conversation.fork_at) + 1 if conversation.fork_at in marks else None
        return list(transcript.said[:end])

    async def fetch(
        self, conversation: Conversation, place: Place | None, report: Callable[[str], None] | None
    ) -> None:
        marker = attached.marker(self._bridge.host.paths, conversation.directory)
        if report and marker.exists():  # It was attached under an earlier daemon.
            while attached.is_held(marker):
                report(ATTACHED)
                await anyio.sleep(0.5)
            await self._bridge.pool.clear(conversation.directory)
            marker.unlink(missing_ok=True)
        for token in await self._copy_in(conversation, place):
            await self._copy_in(replace(conversation, token=token), None)

    async def _copy_in(self, conversation: Conversation, place: Place | None) -> list[str]:
        """Returns the tokens of other transcripts that the one copied refers to."""
        crossing = self._crossing(conversation)
        if not crossing or crossing.terminal_is_unchanged():
            return []
        async with crossing.busy:
            found = await crossing.compare()
            if found.terminal_size or found.ahead == "terminal":
                self._check_project(conversation)
            if found.ahead == "terminal":
                await self._dismiss(conversation)
                await crossing.copy_in(found)
                await self._dismiss(conversation)  # One that was started ahead meanwhile.
                if found.parted and place:
                    self._bridge.outbox.say(
                        place, _PARTED.format(newer="terminal's", older="chat's")
                    )
                return await crossing.bases(found)
        return []

    def publish(self, turn: Turn) -> None:
        conversation = turn.conversation
        if self.catalogue.shelf(conversation.engine):
            self._bridge.spawn(self._publish, conversation, turn.request.place)
        elif conversation.token:
            self.catalogue.note(turn)

    async def copy_out(self, conversation: Conversation, place: Place | None) -> None:
        if not (crossing := self._crossing(conversation)):
            return
        async with crossing.busy:
            found = await crossing.compare()
            if found.ahead == "sandbox":
                if found.terminal_size:
                    self._check_project(conversation)
                await crossing.copy_out(found, self._bridge.host.spawner)
                if found.parted and place:
                    self._bridge.outbox.say(
                        place, _PARTED.format(newer="chat's", older="terminal's")
                    )

    async def written_since(self, conversation: Conversation, since: float) -> list[Conversation]:
        """The sessions that its engine has written in its worktree, the latest last."""
        if not (shelf := self._shelf(conversation)):
            return []

        def tokens() -> list[str]:
            return [
                entry.token
                for entry in reversed(shelf.entries())
                if entry.at >= since
                and shelf.directory(entry.path) == conversation.directory
                and shelf.read(entry.path).said
            ]

        found = await anyio.to_thread.run_sync(tokens)
        return [replace(conversation, token=token, fork_at=None) for token in found]

    async def _publish(self, conversation: Conversation, place: Place) -> None:
        """It is finished even if the daemon is stopping."""
        try:
            for pause_s in _WRITTEN_WITHIN_S:
                try:
                    await anyio.sleep(pause_s)
                finally:
                    with anyio.move_on_after(10, shield=True):
                        await self.copy_out(conversation, place)
        except (UserError, OSError) as error:
            if (said := explain(error)) not in self._complained:
                self._complained.add(said)
                self._bridge.outbox.say(place, said)

    def _check_project(self, conversation: Conversation) -> None:
        """A token alone must not carry one project's transcript into another."""
        engine, token = conversation.engine, conversation.token or ""
        directory = self.catalogue.directory_of(engine, token)
        if directory in (None, conversation.directory):
            return
        context, projects = self.catalogue.context_of(engine, token), self._bridge.projects
        own = projects.get(conversation.context.project)
        if not context or projects.get(context.project).path != own.path:
            raise UserError(
                f"That conversation took place in {directory or 'another folder'},"
                f" which is no part of {conversation.context.project}.",
                hint="Pick that folder with /projects, then the conversation with /resume.",
            )

    def _shelf(self, conversation: Conversation) -> Shelf | None:
        """The project's. A project on the bare host uses the terminal's own."""
        project = self._bridge.projects.get(conversation.context.project)
        terminal = self.catalogue.shelf(conversation.engine)
        if not terminal or project.sandbox.bare:
            return terminal
        return Shelf(self._bridge.host.homes.home(project), terminal.kind, trusted=False)

    def _crossing(self, conversation: Conversation) -> Crossing | None:
        key = conversation.engine, conversation.token or "", conversation.directory
        if conversation.token and key not in self._crossings:
            terminal, sandbox = self.catalogue.shelf(key[0]), self._shelf(conversation)
            if terminal and sandbox and sandbox is not terminal:
                self._recent.append(Crossing(terminal, sandbox, *key[1:]))
                self._crossings[key] = self._recent[-1]
        return self._crossings.get(key)

    async def _dismiss(self, conversation: Conversation) -> None:
        """End every agent that has read the transcript, spares too."""
        pool = self._bridge.pool
        for agent in list(pool.agents):
            spare = not agent.conversation and agent.setup.resume == conversation.token
            if spare or agent.conversation == conversation.id:
                pool.dismiss(agent)
                while agent in pool.agents:
                    await agent.changed.wait()
