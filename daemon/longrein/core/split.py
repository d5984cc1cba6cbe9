"""Cutting rendered text into messages. Joined again, the parts are the whole text."""

from collections.abc import Iterator

from longrein.api.text import Entity, Rich


def split(whole: Rich, limit: int, max_entities: int) -> Iterator[Rich]:
    """Parts of at most `limit` units, cut at the end of a block, a line or a word."""
    text = whole.text
    entities = sorted(whole.entities, key=lambda entity: entity.start)
    carried: list[Entity] = []
    start = taken = 0
    while start < len(text):
        end = start + _fitting(text[start : start + limit], limit)
        surplus = taken + max(1, max_entities - len(carried))
        if surplus < len(entities):
            end = min(end, max(start + 1, entities[surplus].start))
        if end < len(text):
            end = _break_before(text, start, end)
        while taken < len(entities) and entities[taken].start < end:
            carried.append(entities[taken])
            taken += 1
        yield Rich(text, tuple(carried[:max_entities])).cut(start, end)
        carried = [entity for entity in carried if entity.end > end]
        start = end


def head(whole: Rich, limit: int, max_entities: int) -> Rich:
    """As much of the start as fits."""
    first = next(split(whole, limit - 1, max_entities), whole)
    return first if len(first.text) == len(whole.text) else first + "…"


def tail(whole: Rich, limit: int, max_entities: int) -> Rich:
    """As much of the end as fits."""
    text = whole.text
    start = len(text) - _fitting(text[: -limit - 1 : -1], limit - 1)
    part = whole.cut(start, len(text))
    part = Rich(part.text, part.entities[-max_entities:])
    return "…" + part if start else part


def _fitting(text: str, limit: int) -> int:
    """How many of the first characters fit in `limit` units."""
    return len(text.encode("utf-16-le")[: 2 * limit].decode("utf-16-le", "ignore"))


def _break_before(text: str, start: int, end: int) -> int:
    for separator in ("\n\n", "\n", " "):
        found = text.rfind(separator, (start + end) // 2, end)
        if found > start:
            return found + len(separator)
    return end
