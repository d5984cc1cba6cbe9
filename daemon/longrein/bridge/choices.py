"""Settings chosen in a chat. A topic's choice outranks its chat's."""

from longrein.api.messages import Place
from longrein.api.scope import Choice
from longrein.store.store import Store


class Choices:
    def __init__(self, store: Store) -> None:
        self._values = store.space("choices")

    def get(self, place: Place, name: str) -> Choice | None:
        if place.topic and (value := self._values.get(_key(place, place.topic, name))):
            return Choice(value, "topic")
        value = self._values.get(_key(place, None, name))
        return Choice(value, "chat") if value else None

    def set(self, place: Place, name: str, value: object) -> None:
        self._values.set(_key(place, place.topic, name), value)


def _key(place: Place, topic: int | None, name: str) -> str:
    return f"{place.transport}:{place.chat}:{topic or 0}:{name}"
