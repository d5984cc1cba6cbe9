"""Which conversation a message belongs to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from longrein.api.errors import UserError
from longrein.api.incoming import Fetched, Incoming
from longrein.api.messages import Place
from longrein.api.scope import Choice
from longrein.api.transport import Gone
from longrein.api.work import Context, Conversation
from longrein.bridge import topics
from longrein.bridge.failures import explain
from longrein.bridge.origin import Origin
from longrein.bridge.resume_lines import read_resume_line
from longrein.core import directives
from longrein.core.directives import Directives, Names
from longrein.core.view import read_footer
from longrein.host.worktrees import names_a_path

if TYPE_CHECKING:
    from longrein.bridge.bridge import Bridge


class NoProject(UserError):
    def __init__(self) -> None:
        super().__init__(
            "No project is chosen here.",
            hint="Begin with one, as in /shop, or add one with `longrein init` in its folder.",
        )


@dataclass(frozen=True, slots=True)
class Route:
    conversation: Conversation
    prompt: str
    notes: tuple[str, ...] = ()
    directed: bool = False  # its directives chose the project or the branch

    def noting(self, note: str) -> Route:
        return Route(self.conversation, self.prompt, (*self.notes, note), self.directed)


class Router:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._conversations = bridge.store.conversations
        self._current = bridge.store.space("current")
        self._moved = bridge.store.space("moved")  # a supergroup's id from before it was one

    async def origin(self, message: Incoming) -> Origin:
        """A message, with what it replies to."""
        place, outbox = message.place, self._bridge.store.outbox
        if message.reply_to is None:
            return Origin(place, message.sender, message)
        about = outbox.shown_as(place, message.reply_to)
        if about and not about.message.document:
            cited: Fetched | None = Fetched(about.message.text.text, own=True)
        else:
            cited = await self._bridge.transports[place.transport].fetch(place, message.reply_to)
        post = about or outbox.answering(place, message.reply_to)
        replied = self._conversations.get(post.conversation or 0) if post else None
        if not post and cited and cited.own:
            replied = self._from_footer(place, cited.text)
        turn = post.turn if post else None
        return Origin(place, message.sender, message, about, replied, cited=cited, turn=turn)

    def route(self, origin: Origin, text: str) -> Route:
        """Call it inside a transaction: it may begin a conversation."""
        text, resume = directives.take_resume(text, partial(read_resume_line, self._bridge))
        named = self.directives(origin, text)
        if resume:
            if not (conversation := self._conversations.resumed_by(*resume)):
                where = self._bridge.history.catalogue.context_of(*resume)
                where = where or self.named_context(origin, named)
                conversation = self.begin(origin, where, *resume)
            return Route(conversation, named.prompt or "continue", _ignored(named, conversation))
        if origin.replied:
            return Route(origin.replied, named.prompt, _ignored(named, origin.replied))
        context = self.named_context(origin, named)
        directory = str(self._bridge.projects.worktree(context).path)
        found = self.current(origin)
        if not (found and found.directory == directory and named.engine in (None, found.engine)):
            found = self._conversations.last_in(origin.scope, directory, named.engine)
        if not found and (former := self._former(origin.place)):
            scope = Origin(former, origin.sender).scope
            found = self._conversations.last_in(scope, directory, named.engine)
        found = found or self.begin(origin, context, named.engine)
        return Route(found, named.prompt, directed=bool(named.project or named.branch))

    def enter(self, origin: Origin, route: Route) -> None:
        """Make the route's conversation the scope's own."""
        self.switch(origin, route.conversation)
        if route.directed:
            self.bind_topic(origin.place, route.conversation.context)

    def bind_topic(self, place: Place, context: Context) -> None:
        """If `place` is a topic, bind it to `context` and name it so."""
        bridge = self._bridge
        if place.topic and place not in bridge.choices.topics(context):
            bridge.choices.set(place, "context", context)
            bridge.store.after_commit(lambda: bridge.spawn(self._rename, place, str(context)))

    def move(self, old_chat: int, new: Place) -> str | None:
        """Carry a group's state to its new id. Returns what to say, if it had any."""
        bridge, old = self._bridge, replace(new, chat=old_chat)
        self._moved.set(f"{new.transport}:{new.chat}", old_chat)
        current = self._current.items(f"{old.transport}:{old.chat}:")
        for scope, conversation in current.items():
            self._current.set(Origin(new, int(scope.rpartition(":")[2])).scope, conversation)
        projects = bridge.settings.now.projects.items()
        keys = [f"projects.{alias}.chat_id" for alias, own in projects if own.chat_id == old_chat]
        if not (bridge.choices.move(old, new) or current or keys):
            return None
        said = f"This group is now a supergroup, with the id {new.chat}."
        said += " Its settings and conversations have come along."
        return "\n".join((said, *(f"{key} still works; the new id would too." for key in keys)))

    def directives(self, origin: Origin, text: str) -> Directives:
        projects = self._bridge.projects.all()

        def is_path(alias: str | None, word: str) -> bool:
            context = Context(alias) if alias else self.context(origin)
            project = projects.get(context.project) if context else None
            return bool(project and names_a_path(project, word))

        bot = self._bridge.transports[origin.place.transport].name
        return directives.parse(text, Names(self._bridge.plugins.engines, projects, bot, is_path))

    def current(self, origin: Origin) -> Conversation | None:
        """The scope's conversation, unless its project has since been removed."""
        found = self._conversations.get(self._current.get(origin.scope, 0))
        return found if found and found.context.project in self._bridge.projects.all() else None

    def switch(self, origin: Origin, conversation: Conversation | None) -> None:
        with self._bridge.store.transaction():
            if conversation:
                self._conversations.use(conversation, origin.scope)
            self._current.set(origin.scope, conversation and conversation.id)

    def context(self, origin: Origin) -> Context | None:
        """Where a prompt without directives would run."""
        if conversation := origin.replied or self.current(origin):
            return conversation.context
        if self._conversations.get(self._current.get(origin.scope, 0)):
            return None  # Its project has been removed, and no other was meant.
        context: Context | None = self.bound_context(origin).value
        return context

    def bound_context(self, origin: Origin) -> Choice:
        bridge, config = self._bridge, self._bridge.settings.now
        if chosen := bridge.choices.get(origin.place, "context"):
            return Choice(msgspec.convert(chosen.value, Context), chosen.source)
        chats = {origin.place.chat, (self._former(origin.place) or origin.place).chat}
        for alias, project in config.projects.items():
            if project.chat_id in chats:
                return Choice(Context(alias), "project")
        if origin.place.topic:
            return Choice(None, "default")
        if origin.message and origin.message.folder:
            folder = Path(origin.message.folder)
            here = bridge.projects.containing(folder) or config.default_project
            return Choice(Context(here or bridge.projects.adopt(folder)), "default")
        return Choice(Context(config.default_project) if config.default_project else None, "config")

    def default_engine(self, place: Place, context: Context | None) -> Choice:
        if chosen := self._bridge.choices.get(place, "engine"):
            return chosen
        if context and (engine := self._bridge.projects.get(context.project).default_engine):
            return Choice(engine, "project")
        return Choice(self._bridge.settings.now.default_engine, "config")

    def begin(
        self,
        origin: Origin,
        context: Context,
        engine: str | None = None,
        token: str | None = None,
        fork_at: str | None = None,
    ) -> Conversation:
        engine = engine or self.default_engine(origin.place, context).value
        self._bridge.engine(engine)
        if token and not fork_at and (known := self._conversations.resumed_by(engine, token)):
            return known
        directory = str(self._bridge.projects.worktree(context).path)
        return self._conversations.add(engine, context, directory, token, fork_at)

    def named_context(self, origin: Origin, named: Directives) -> Context:
        if named.project:
            return Context(named.project, named.branch)
        if (context := self.context(origin)) is None:
            raise NoProject
        return Context(context.project, named.branch or context.branch)

    def _former(self, place: Place) -> Place | None:
        chat = self._moved.get(f"{place.transport}:{place.chat}")
        return replace(place, chat=chat) if chat else None

    async def _rename(self, place: Place, title: str) -> None:
        try:
            await topics.rename(self._bridge, place, title)
        except Gone:
            self._bridge.choices.set(place, "context", None)
        except UserError as error:
            said = f"This topic is now bound to {title}, but keeps its name."
            self._bridge.outbox.say(place, f"{said} {explain(error)}")

    def _from_footer(self, place: Place, text: str) -> Conversation | None:
        """For a message of ours that is older than anything the store still holds."""
        if not (footer := read_footer(text)):
            return None
        _, resume = directives.take_resume(footer[1], partial(read_resume_line, self._bridge))
        return self.begin(Origin(place, 0), footer[0], *(resume or ()))


def _ignored(named: Directives, conversation: Conversation) -> tuple[str, ...]:
    """Name the directives that a reply or a resume line has overridden."""
    context = conversation.context
    overridden = Directives(
        "",
        named.engine if named.engine != conversation.engine else None,
        named.project if named.project != context.project else None,
        named.branch if named.branch != context.branch else None,
    )
    note = f"Ignored {overridden}: this continues a conversation in {context}."
    return (note,) if str(overridden) else ()
