"""Transcripts whose lines each name their parent, so that one file holds abandoned branches too."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec

Line = TypeVar("Line")


class Block(msgspec.Struct):
    type: str = ""
    text: str = ""


def decoded(lines: Iterable[bytes], shape: type[Line]) -> Iterator[Line]:
    decoder = msgspec.json.Decoder(shape)
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield decoder.decode(line)


def text_of(content: str | list[Block]) -> str:
    if isinstance(content, str):
        return content.strip()
    return "\n".join(block.text for block in content if block.type.lower() == "text").strip()


def ancestry(parents: Mapping[str, str | None], leaf: str | None) -> Iterator[str]:
    """From `leaf` back to the first line."""
    seen = set()
    while leaf is not None and leaf in parents and leaf not in seen:
        seen.add(leaf)
        yield leaf
        leaf = parents[leaf]
