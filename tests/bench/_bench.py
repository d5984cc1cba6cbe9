"""What the benchmarks share."""

import asyncio
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from rig.world import OWNER, open_world

QUIET_S = 5.2  # after this, no earlier call counts against a chat's limit


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


class Bench:
    @asynccontextmanager
    async def world(self, **telegram):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
            async with open_world(Path(root), **telegram) as world:
                yield world

    async def time(self, world, text, expected, chat=OWNER, quiet_s=QUIET_S):
        """Seconds from a message, in a quiet chat, until the bot shows `expected`."""
        await asyncio.sleep(quiet_s)
        seen, began = len(world.tg.log), time.monotonic()
        await world.say(text, chat)
        shown = await world.until(
            lambda: [e for e in world.tg.log[seen:] if e.chat_id == chat and expected in e.text]
        )
        return shown[0].time - began

    def row(self, work, value, unit="s", *, beside=None, at_most=None):
        """Print a figure. With `beside=(name, value)`, `at_most` limits the ratio to that."""
        line, judged = f"{work:<62} {value:9.3f} {unit:<4}", value
        if beside:
            judged = value / beside[1]
            line += f" {judged:6.3f} x {beside[0]} ({beside[1]:.3f})"
        if at_most is not None:
            line += f"  target <= {at_most:.3g}: {'met' if judged <= at_most else 'MISSED'}"
        print(line, flush=True)
