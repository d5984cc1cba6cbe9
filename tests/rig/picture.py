"""Hold a conversation on the rig and draw what the phone shows.

PYTHONPATH=tests python -m rig.picture >docs/conversation.svg
"""

import asyncio
import copy
import tempfile
import textwrap
from html import escape
from itertools import groupby
from pathlib import Path

from rig.model_api import Shell, Text
from rig.network import isolate
from rig.world import OWNER, open_world

LABEL = (
    "Drawn from a real run of longrein and Claude Code on the test rig."
    " Telegram and the model are stand-ins; the model's words are scripted."
)
COLUMNS, CHAR, LINE, PAD = 44, 7.8, 18, 10  # the text is monospaced, so its width is known
PHONE = round(COLUMNS * CHAR) + 4 * PAD + 24
STYLES = {"Bold": 'font-weight="bold"', "Code": 'fill="#a2356b"', "Pre": 'fill="#a2356b"'}
ANSWER = "`same()` compared names **case-sensitively**. It now ignores case, and the test passes."
PROJECT = """
printf 'def same(a, b):\n    return a == b\n' >login.py
printf 'from login import same\nassert same("Ann", "ann")\n' >test.py
echo __pycache__ >.gitignore; git add .; git commit -qm login
"""


async def converse(world):
    """What the chat shows at two moments."""

    def chat():
        return [copy.deepcopy(message) for message in world.tg.messages(OWNER)]

    world.sh(PROJECT)
    world.config["projects"]["shop"]["check"] = "python3 test.py"
    await world.start()
    world.api.script(
        Shell("cat login.py test.py"),
        Shell("sed -i 's/[ab] ==.*/a.lower() == b.lower()/' login.py"),
        Shell("python3 test.py"),
        Text(ANSWER, 6, 8),
    )
    asked = await world.say("/shop @fix/login make the test pass")
    await world.sees("compared names")
    working = chat()
    final = await world.final(asked)
    await world.until(lambda: len(world.tg.bot_messages(OWNER)) == 1)
    done = chat()
    await world.tap(final, "Land")
    question = await world.sees("on main?")
    await world.until(lambda: question.buttons)
    asking = copy.deepcopy(question)
    return {"While it works": working, "The answer, then a tap on Land": [*done, asking]}


def lines(message):
    """The message as wrapped lines of SVG text."""
    styles = [""] * len(message.text)
    for entity in message.entities:
        start = len(message.text.encode("utf-16-le")[: 2 * entity.offset].decode("utf-16-le"))
        styles[start : start + len(entity.text)] = [STYLES.get(entity.kind, "")] * len(entity.text)
    at = 0
    for paragraph in message.text.split("\n"):
        for line in textwrap.wrap(paragraph, COLUMNS, break_on_hyphens=False) or [""]:
            at = message.text.index(line, at)
            runs = groupby(zip(styles[at:], line, strict=False), key=lambda pair: pair[0])
            yield "".join(
                f"<tspan {style}>{escape(''.join(char for _, char in run))}</tspan>"
                for style, run in runs
            )
            at += len(line)


def box(x, y, width, height, fill):
    return f'<rect x="{x:g}" y="{y}" width="{width:g}" height="{height}" rx="9" fill="{fill}"/>'


def caption(x, y, text, fill="#fff"):
    font = 'font-family="sans-serif" font-size="12" text-anchor="middle"'
    return f'<text x="{x:g}" y="{y}" {font} fill="{fill}">{escape(text)}</text>'


def phone(title, messages):
    """The shapes of one chat, and their height."""
    shapes, y, width = [caption(PHONE / 2, 22, title, "#33475b")], 34, COLUMNS * CHAR + 2 * PAD
    for message in messages:
        x, rows = PAD if message.from_bot else PHONE - PAD - width, list(lines(message))
        height = len(rows) * LINE + PAD + 4
        shapes.append(box(x, y, width, height, "#fff" if message.from_bot else "#e1fdc8"))
        for number, row in enumerate(rows, 1):
            shapes.append(f'<text x="{x + PAD:g}" y="{y + number * LINE + 2}">{row}</text>')
        y += height + 3
        for number, button in enumerate(message.buttons):
            each = (width + 3) / len(message.buttons)
            shapes.append(box(x + number * each, y, each - 3, 28, "#5f83a3"))
            shapes.append(caption(x + (number + 0.5) * each - 1.5, y + 18, button.text))
        y += 8 + 28 * bool(message.buttons)
    return "\n".join(shapes), y


def draw(moments):
    phones = [phone(title, messages) for title, messages in moments.items()]
    width, height = len(phones) * (PHONE + PAD) + PAD, max(height for _, height in phones) + 4
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height + 44}"'
        ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13">'
    )
    yield box(0, 0, width, height + 44, "#fff")
    for number, (shapes, _) in enumerate(phones):
        yield f'<g transform="translate({PAD + number * (PHONE + PAD)} {PAD})">'
        yield from (box(0, 0, PHONE, height, "#d5e2ee"), shapes, "</g>")
    yield from (caption(width / 2, height + 32, LABEL, "#555"), "</svg>")


async def main():
    with tempfile.TemporaryDirectory() as root:
        async with open_world(Path(root)) as world:
            print(*draw(await converse(world)), sep="\n")


if __name__ == "__main__":
    isolate()
    asyncio.run(main())
