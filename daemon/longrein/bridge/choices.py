"""Settings chosen in a chat. A topic's choice outranks its chat's."""

import msgspec
from msgspec.structs import replace

from longrein.api.messages import Place
from longrein.api.scope import Choice
from longrein.api.work import Context
from longrein.store.store import Store


class Choices:
    def __init__(self, store: Store) -> None:
        self._store, self._values = store, store.space("choices")
        self._topics = store.space("topics")  # every topic that has been bound

    def get(self, place: Place, name: str) -> Choice | None:
        if place.topic and (value := self._values.get(_key(place, name))):
            return Choice(value, "topic")
        value = self._values.get(_key(replace(place, topic=None), name))
        return Choice(value, "chat") if value else None

    def set(self, place: Place, name: str, value: object) -> None:
        with self._store.transaction():
            self._values.set(_key(place, name), value)
            if name == "context" and place.topic:
                self._topics.set(_key(place, name), value and (place, value))

    def move(self, old: Place, new: Place) -> bool:
        """Carry over the choices of a chat without topics. False if it had none."""
        chosen = self._values.items(prefix := _key(old, ""))
        for key, value in chosen.items():
            self.set(new, key.removeprefix(prefix), value)
            self._values.set(key, None)
        return bool(chosen)

    def topics(self, context: Context) -> list[Place]:
        """The topics that are bound to `context`."""
        bound = msgspec.convert(list(self._topics.items().values()), list[tuple[Place, Context]])
        return [place for place, own in bound if own == context]


def _key(place: Place, name: str) -> str:
    return f"{place.transport}:{place.chat}:{place.topic or 0}:{name}"
