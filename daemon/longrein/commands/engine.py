"""/agent, /model and /reasoning: which engine works here, and how."""

import re
from abc import abstractmethod

from longrein.api.command import Command, Invocation
from longrein.api.engine import Engine
from longrein.api.errors import UserError
from longrein.api.messages import Button, Call, Keyboard
from longrein.api.scope import Choice
from longrein.api.text import code, lines

_Choices = list[tuple[str, tuple[str, ...]]]  # a label, and the arguments that it stands for
_SOURCES = {
    "topic": "set for this topic",
    "chat": "set for this chat",
    "project": "the project's default",
    "config": "from the config",
    "default": "",
}


def _described(choice: Choice) -> str:
    return f"{choice.value} ({_SOURCES[choice.source]})" if choice.value else "the engine's default"


def _rows(command: str, choices: _Choices) -> Keyboard:
    buttons = [Button(label, Call(command, args)) for label, args in choices]
    return tuple(tuple(buttons[start : start + 3]) for start in range(0, len(buttons), 3))


class Agent(Command):
    id = "agent"
    description = "Show or choose the default engine"

    async def run(self, use: Invocation) -> None:
        await self.resume(use, *use.args.lower().split())

    async def resume(self, use: Invocation, *args: str) -> None:
        match args:
            case ():
                self._show(use)
            case ("clear",):
                await self._choose(use, None)
            case ("set", name) | (name,) if name != "set":
                await self._choose(use, use.scope.engine(name.removeprefix("/")).id)
            case _:
                raise UserError("Usage: /agent [set <engine> | clear]", hint="/agent lists them.")

    def _show(self, use: Invocation) -> None:
        engines, current = use.scope.engines(), use.scope.conversation()
        use.chat.show(
            lines(
                f"Default engine: {_described(use.scope.choice('engine'))}",
                f"This conversation: {current.engine}" if current else None,
                *(f"{info.id}: {info.problem}" for info in engines if info.problem),
            ),
            _rows(self.id, [(e.id, ("set", e.id)) for e in engines if not e.problem]),
        )

    async def _choose(self, use: Invocation, engine: str | None) -> None:
        await use.rooms.require_admin()
        for info in use.scope.engines():
            if info.id == engine and info.problem:
                raise UserError(info.problem, hint="Then choose it again.")
        before = use.scope.conversation()
        use.scope.choose("engine", engine)
        choice, afresh = use.scope.choice("engine"), ""
        if before and before.engine != choice.value:
            fresh = use.scope.begin(before.context, choice.value)
            use.scope.switch(fresh)
            use.turns.warm(fresh)
            afresh = "The next message begins a new conversation."
        use.chat.show(lines(f"Default engine: {_described(choice)}", afresh))


class _Option(Command):
    """A setting that each engine has its own value for. It holds from the next turn on."""

    @abstractmethod
    def values(self, engine: Engine) -> tuple[str, ...]:
        """The values to offer. An engine that lacks the setting is refused."""

    async def run(self, use: Invocation) -> None:
        await self.resume(use, *use.args.split())

    async def resume(self, use: Invocation, *args: str) -> None:
        current = use.scope.conversation()
        name = current.engine if current else use.scope.choice("engine").value
        words = list(args)
        verb = words.pop(0).lower() if words and words[0].lower() in ("set", "clear") else None
        if words and words[0].lower() in (info.id for info in use.scope.engines()):
            name = words.pop(0).lower()
        engine = use.scope.engine(name)
        values = self.values(engine)
        match verb, words:
            case None, []:
                pass
            case "clear", []:
                await self._choose(use, engine, None)
            case (("set" | None), [value]):
                await self._choose(use, engine, self._checked(value, values))
            case _:
                raise UserError(
                    f"Usage: /{self.id} [set [engine] <value> | clear [engine]]",
                    hint=f"/{self.id} alone shows the present one.",
                )
        choice = use.scope.choice(f"{self.id}.{name}")
        choices: _Choices = [(value, ("set", name, value)) for value in values]
        if choice.source in ("topic", "chat"):
            choices.append(("Clear", ("clear", name)))
        use.chat.show(
            lines(
                f"{self.id.capitalize()} of {name}: {_described(choice)}",
                None if args or values else "To change it: " + code(f"/{self.id} set <name>"),
            ),
            _rows(self.id, choices),
        )

    async def _choose(self, use: Invocation, engine: Engine, value: str | None) -> None:
        await use.rooms.require_admin()
        use.scope.choose(f"{self.id}.{engine.id}", value)

    def _checked(self, value: str, values: tuple[str, ...]) -> str:
        if values and value.lower() not in values:
            raise UserError(f"There is no level {value}.", hint=f"Use {', '.join(values)}.")
        if not re.fullmatch(r"\w[\w.:/@\[\]+-]{0,127}", value):
            raise UserError(f"{value} cannot be a {self.id}.", hint="Use the engine's name for it.")
        return value.lower() if values else value


class Model(_Option):
    id = "model"
    description = "Show or choose the model"

    def values(self, engine: Engine) -> tuple[str, ...]:
        if "model" not in engine.abilities:
            raise UserError(f"{engine.title} has no choice of model.", hint="See /agent.")
        return ()


class Reasoning(_Option):
    id = "reasoning"
    description = "Show or choose how hard the model thinks"

    def values(self, engine: Engine) -> tuple[str, ...]:
        if not engine.reasoning_levels:
            raise UserError(f"{engine.title} has no reasoning levels.", hint="See /model.")
        return engine.reasoning_levels
