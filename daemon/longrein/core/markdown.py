"""Markdown as text plus entities. What is not formatting is shown as it was written."""

import re
from collections.abc import Iterable
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from longrein.api.text import Rich, Style, bold, code, join, lines, pre, styled

TABLE_WIDTH = 36  # monospace columns that fit a phone held upright
_MAX_DEPTH = 40
_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
_RULE = re.compile(r"^[ \t>|:-]+$", re.MULTILINE)  # the line under a table's head
_WEB = re.compile(r"https?://[\w-]+(\.[\w-]+)*\.[a-z]{2,}(:\d+)?([/?#]\S{0,1000})?", re.IGNORECASE)


@cache
def _parser() -> MarkdownIt:
    # Each of the disabled rules would drop or rewrite characters that an agent meant literally.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_DEPTH})
    return parser.enable(["table", "strikethrough"]).disable(["autolink", "entity", "reference"])


def render(source: str) -> Rich:
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    if any(map(_is_hollow_table, source.split("\n\n"))):
        return Rich(source)
    tokens = _parser().parse(source)
    inlines = (child for token in tokens for child in token.children or ())
    if any(token.level >= _MAX_DEPTH - 2 for token in (*tokens, *inlines)):
        return Rich(source)  # The parser drops what is nested deeper.
    return join("\n\n", _Blocks(source).each(Node(tokens).children, 0))


def _is_hollow_table(block: str) -> bool:
    """Whether the parser, which fills short rows, would make more cells than it has characters."""
    columns = max((rule.count("|") for rule in _RULE.findall(block)), default=0)
    return columns * block.count("\n") > len(block) + 1000


class _Blocks:
    def __init__(self, source: str) -> None:
        self._lines = source.split("\n")

    def each(self, nodes: Iterable[Node], depth: int) -> list[Rich]:
        return [self._block(node, depth) for node in nodes]

    def _block(self, node: Node, depth: int) -> Rich:
        match node.type:
            case "heading":
                return bold(_inline(node))
            case "fence" | "code_block":
                info = node.info.strip()
                body = node.content.removesuffix("\n")
                if re.fullmatch(r"[\w+#.-]{0,32}", info):
                    return pre(body, info)
                return lines(info, pre(body))
            case "blockquote":
                inner = join("\n\n", self.each(node.children, depth))
                flat = tuple(entity for entity in inner.entities if entity.style != "quote")
                return styled("quote", Rich(inner.text, flat))
            case "bullet_list" | "ordered_list":
                return lines(*(self._item(item, depth) for item in node.children))
            case "table":
                return self._table(node)
            case "hr":
                return Rich("———")
            case _:
                return _inline(node)

    def _item(self, item: Node, depth: int) -> Rich:
        mark = f"{item.info}{item.markup}" if item.info else "•"
        opens_with_text = item.children and item.children[0].type == "paragraph"
        lead = "   " * depth + mark + (" " if opens_with_text else "\n")
        return lead + lines(*self.each(item.children, depth + 1))

    def _table(self, table: Node) -> Rich:
        head, *rows = [
            [_inline(cell) for cell in row.children]
            for section in table.children
            for row in section.children
        ]
        assert table.map
        written = self._lines[table.map[0] : table.map[1]]
        if any(len(re.split(r"(?<!\\)\|", row.strip("> \t|"))) > len(head) for row in written):
            return pre("\n".join(written))  # The parser has dropped the surplus cells.
        if sum(len(cell.text) for cell in head) * len(rows) > 20 * sum(map(len, written)):
            return pre("\n".join(written))  # Both layouts repeat the head's width in every row.
        widths = [
            max(len(cell.text) for cell in column) for column in zip(head, *rows, strict=True)
        ]
        has_links = any(e.style == "link" for row in rows for cell in row for e in cell.entities)
        if rows and (has_links or sum(widths) + 2 * len(widths) - 2 > TABLE_WIDTH):
            return join("\n\n", (_record(head, row) for row in rows))
        grid = [[cell.text for cell in row] for row in (head, *rows)]
        grid.insert(1, ["─" * width for width in widths])
        return pre("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in grid))


def _record(head: list[Rich], row: list[Rich]) -> Rich:
    """A row of a wide table, a cell to a line."""
    first, *others = (join(": ", pair) for pair in zip(head, row, strict=True))
    return lines(bold(first), *others)


def _inline(node: Node, before: Node | None = None) -> Rich:
    match node.type:
        case "text":
            return Rich(node.content)
        case "softbreak" | "hardbreak":
            return Rich("\n")
        case "code_inline":
            return code(node.content)
    inner = join("", map(_inline, node.children, (None, *node.children)))
    if node.type in ("link", "image"):
        address = str(node.attrs.get("href", node.attrs.get("src", "")))
        inner = join(" ", (inner, str(node.attrs.get("title", ""))))
        if inner and _WEB.fullmatch(address):
            return styled("link", inner, address)
        address = _parser().normalizeLinkText(address)
        return inner if address == inner.text else join(" ", (inner, f"({address})"))
    if node.type not in _STYLES:
        return inner
    if node.markup == "__" or _is_inside_word(node, before):  # __init__.py, 2*3*4
        return node.markup + inner + node.markup
    return styled(_STYLES[node.type], inner)


def _is_inside_word(node: Node, before: Node | None) -> bool:
    return bool(
        node.markup == "*"
        and before
        and before.type == "text"
        and re.search(r"[A-Za-z0-9/.]\Z", before.content[-1:])
    )
