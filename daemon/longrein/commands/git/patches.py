"""Reading a patch: its files, its numbered lines, and its parts that fit a message."""

import codecs
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from longrein.api.text import units

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)")
_PART = 3500  # UTF-16 units, which leaves room for a path above
_LONGEST = 1000  # characters of a line in a message


class Line(Struct, frozen=True):
    sign: str  # `+`, `-`, a space, `@` for the head of a hunk, or `\` for git's remark
    text: str
    old: int  # its number, or that of the next line, before the change
    new: int


class File(Struct, frozen=True):
    name: str
    remarks: list[str]  # such as `new file mode 100644`
    lines: list[Line]


def numbered(rows: Iterable[str]) -> Iterator[Line]:
    old = new = 0
    for row in rows:
        if hunk := _HUNK.match(row):
            old, new = int(hunk[1]), int(hunk[2])
            yield Line("@", hunk[3], old, new)
        else:
            sign = row[:1] or " "
            yield Line(sign, row[1:].removesuffix("\r"), old, new)
            old, new = old + (sign in " -"), new + (sign in " +")


def files(patch: str) -> Iterator[File]:
    for section in re.split(r"(?m)^diff --git ", patch)[1:]:
        header, mark, body = section.rstrip("\n").partition("\n@@ ")
        names, *remarks = header.split("\n")
        moved = [row.split(" ", 2)[2] for row in remarks if re.match("(rename|copy) to ", row)]
        name = _unquoted(moved[0]) if moved else _unquoted(names[len(names) // 2 + 1 :])[2:]
        remarks = [row for row in remarks if not re.match(r"index |--- |\+\+\+ |simil", row)]
        yield File(name, remarks, list(numbered(f"@@ {body}".split("\n"))) if mark else [])


def parts(lines: Iterable[Line]) -> Iterator[str]:
    """Each begins with a hunk's head, so that its lines can be numbered from it alone."""
    rows: list[str] = []
    used = 0
    for line in lines:
        head = f"@@ -{line.old} +{line.new} @@"
        text = line.text if len(line.text) <= _LONGEST else line.text[:_LONGEST] + "…"
        row = f"{head} {text}".rstrip() if line.sign == "@" else line.sign + text
        size = units(row) + 1
        if used + size > _PART:
            yield "\n".join(rows)
            rows, used = [] if line.sign == "@" else [head], 0
        rows.append(row)
        used += size
    if rows:
        yield "\n".join(rows)


def locate(part: str, quote: str) -> tuple[str, str]:
    """Which lines of a part a comment is about, in words, and those lines."""
    rows = part.split("\n")
    start = part.find(quote) if quote else -1
    first = part.count("\n", 0, start) if start >= 0 else 0
    end = first + quote.rstrip("\n").count("\n") + 1 if start >= 0 else len(rows)
    chosen = [line for line in list(numbered(rows))[first:end] if line.sign in " +-"]
    if start < 0:
        chosen = [line for line in chosen if line.sign != " "]
    present = [line.new for line in chosen if line.sign != "-"]
    numbers = present or [line.old for line in chosen]
    excerpt = "\n".join(rows[first:end])
    if not numbers:
        return "", excerpt
    span = f"line {numbers[0]}" if len(numbers) == 1 else f"lines {numbers[0]}-{numbers[-1]}"
    where = span if present else f"removed {span}"
    if start >= 0 and part.count(quote) > 1:
        return f"{where} (or a later place with the same text)", excerpt
    return where, excerpt


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    raw = codecs.decode(name[1:-1].encode(), "unicode_escape", "replace")
    return raw.encode("latin-1", "replace").decode(errors="replace")
