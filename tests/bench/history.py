"""/resume and /rewind on a small and a large history, and another chat's edits meanwhile."""

import asyncio
import os
import time
from itertools import pairwise

from rig.terminal_agent import claude_transcript
from rig.world import OWNER

OTHER = 43
CONVERSATIONS, MESSAGES, SIZE = 2000, 200, 2**20


def fill(world, number):
    texts = [f"message {n}" for n in range(MESSAGES)]
    for _ in range(number):
        claude_transcript(world.home, world.shop, *texts, padding=SIZE // MESSAGES)
    os.sync()


async def longest_pause(world, during):
    """The longest time between two live edits in another chat."""
    await asyncio.sleep(5.2)
    seen, asked = len(world.tg.log), await world.say("/blog STREAM 160 8", OTHER)
    await asyncio.sleep(2)
    await during()
    await world.final(asked, OTHER)
    edits = [e.time for e in world.tg.log[seen:] if e.chat_id == OTHER and e.method == "edit"]
    return max(later - earlier for earlier, later in pairwise(edits))


async def measure(bench):
    async with bench.world() as world:
        world.use_stand_in()
        world.add_project("blog")
        world.config["telegram"]["allowed_users"].append(world.tg.add_user(OTHER))
        fill(world, 10)
        await world.start()
        took = await bench.time(world, "/resume", "Conversations in shop")
        bench.row("/resume, 10 conversations", took, at_most=0.3)

        await asyncio.to_thread(fill, world, CONVERSATIONS - 10)
        await world.stop()
        await world.start()
        for when in ("first after a start", "again"):
            took = await bench.time(world, "/resume", "Conversations in shop")
            bench.row(f"/resume, 2,000 conversations of 2 GB, {when}", took, at_most=0.3)
        await world.tap(world.tg.bot_messages(OWNER, "Conversations in")[-1], "1. ")
        bench.row("/rewind, 200 messages of 1 MB", await bench.time(world, "/rewind", "of 200"))

        async def page():
            listed, began = await world.command("/resume"), time.monotonic()
            while time.monotonic() < began + 3:
                await world.tap(listed, "Older")
                await asyncio.sleep(1.1)

        quiet = await longest_pause(world, lambda: asyncio.sleep(0))
        bench.row(
            "longest pause in another chat's edits, during /resume",
            await longest_pause(world, page),
            beside=("without", quiet),
            at_most=1.2,
        )
