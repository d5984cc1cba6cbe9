"""Asking before a mistyped branch name becomes a worktree."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from longrein.api.command import Invocation
from longrein.api.incoming import Incoming
from longrein.api.messages import Button, Call, Message
from longrein.api.text import Rich
from longrein.api.work import Context, Conversation, Request
from longrein.bridge.buttons import ButtonTarget
from longrein.bridge.origin import Origin
from longrein.core import pieces
from longrein.core.slips import meant
from longrein.host.git import branch_names

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class Slips(ButtonTarget):
    """The request waits in the card's buttons; with files or forwards, the whole message does."""

    id = ":slip"

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        bridge.dispatch.register(self)

    def doubt(
        self, conversation: Conversation, request: Request, unsaved: Incoming | None = None
    ) -> bool:
        """Whether the person has to choose first. A request without text only switches."""
        context, worktree = conversation.context, self._bridge.worktree(conversation)
        if request.unattended or not worktree.branch or worktree.path.exists():
            return False
        root, name = Path(worktree.project.path), worktree.branch
        known = meant(name, branch_names(root, "refs/heads"))
        agreed = self._bridge.store.space("slips").get(request.scope) == str(context)
        if not known or agreed or name in branch_names(root, "refs/remotes/origin"):
            return False

        def call(branch: str) -> Call:
            waiting = request, unsaved and pieces.corrected(unsaved, f"@{name}", f"@{branch}")
            stored = msgspec.json.encode(waiting).decode()
            return Call(self.id, (branch, context.project, conversation.engine, stored))

        buttons = tuple(
            (Button(f"{verb} @{branch}", call(branch), once=True),)
            for verb, branch in (("Use", known), ("Create", name))
        )
        text = Rich(f"{context.project} has no @{name}, but it has @{known}.")
        self._bridge.outbox.post(request.place, Message(text, buttons), reply_to=request.reply_to)
        return True

    async def resume(self, use: Invocation, *args: str) -> None:
        bridge, (branch, project, engine, stored) = self._bridge, args
        request, unsaved = msgspec.json.decode(stored, type=tuple[Request, Incoming | None])
        context, origin = Context(project, branch), Origin(request.place, request.sender)
        directory = str(bridge.projects.worktree(context).path)
        with bridge.store.transaction():
            bridge.store.space("slips").set(request.scope, str(context))
            earlier = bridge.store.conversations.last_in(origin.scope, directory, engine)
            conversation = earlier or bridge.router.begin(origin, context, engine)
            bridge.router.switch(origin, conversation)
            bridge.router.bind_topic(request.place, context)
            use.chat.show(f"Going on in {context}.")
            if unsaved:
                bridge.intake.again(unsaved)
            elif request.text:
                bridge.queue.submit(conversation, request)
