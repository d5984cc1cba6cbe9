"""Cost against size, and one group's limit shared among 20 topics."""

import asyncio
import time
from collections import defaultdict
from itertools import pairwise
from statistics import median

from rig.world import OWNER

TOPICS, WATCHED_S = 20, 260


async def answer(world, size):
    await world.turn(f"PROSE {size} 10")


async def line(world, size):
    await world.turn(f"BIG {size}")


async def prompt(world, size):
    said = await world.cli("chat", stdin="MARK marks ".ljust(size, "x"))
    assert "done · " in said.stdout


async def queue(world, size):
    """They all wait behind the first, and their answers for Telegram's limit."""
    await world.say("begun\nSLEEP 5")
    await world.sees("begun")
    *_, last = [await world.say("hello") for _ in range(size)]
    await asyncio.sleep(size)
    await world.final(last)


async def file(world, size):
    await world.tg.user_sends_file(OWNER, "big", bytes(size), caption="/file put")
    await world.sees("Saved")
    await world.say("/file get incoming/big")
    await world.sees("from shop")


async def cost(bench, work, size):
    """The daemon's CPU seconds and its growth in MiB."""
    async with bench.world() as world:
        world.use_stand_in()
        await world.start()
        await world.turn("warm up")
        before = world.usage()
        await work(world, size)
        after = world.usage()
        return after[0] - before[0], after[2] - before[1]


async def topics(bench):
    async with bench.world() as world:
        world.use_stand_in()
        world.config |= {"max_turns": TOPICS, "max_agents": TOPICS}
        group = world.tg.add_group(forum=True)
        await world.start()
        began = time.monotonic()
        for number in range(TOPICS):
            topic = await world.tg.user_creates_topic(group, f"t{number}", user_id=OWNER)
            prompt = f"/shop @b{number} STREAM {WATCHED_S} {2 * WATCHED_S}"
            await world.say(prompt, group, user_id=OWNER, topic=topic)
        await asyncio.sleep(WATCHED_S)
        times = defaultdict(lambda: [began])
        for event in world.tg.log:
            if event.method in ("send", "edit") and event.topic:
                times[event.topic].append(event.time)
        gaps = [
            [b - a for a, b in pairwise([*shown, time.monotonic()])] for shown in times.values()
        ]
        floor = ("floor", TOPICS * 60 / 20)
        for work, part in (
            ("20 topics of one group: longest wait to be acknowledged", slice(1)),
            ("  then for the first edit", slice(1, 2)),
            ("  then for any later edit", slice(2, None)),
        ):
            longest = max(gap for topic in gaps for gap in topic[part])
            bench.row(work, longest, beside=floor, at_most=1.2)
        bench.row("  topics that showed nothing", TOPICS - len(times), "", at_most=0)
        bench.row("  flood waits", world.tg.flood_waits, "", at_most=0)


async def growth(bench, name, work, size):
    costs = [
        (*await cost(bench, work, size // 10), *await cost(bench, work, size)) for _ in range(3)
    ]
    small_s, _, large_s, grown = map(median, zip(*costs, strict=True))
    bench.row(f"{name}: daemon's CPU", large_s, beside=("a tenth of it", small_s), at_most=10)
    bench.row("  peak memory added", grown, "MiB")


async def measure(bench):
    async with asyncio.TaskGroup() as waiting:  # These mostly wait, and the rest count CPU time.
        waiting.create_task(topics(bench))
        waiting.create_task(growth(bench, "100 prompts in a queue", queue, 100))
        await growth(bench, "1 MB answer streamed for 10 s", answer, 10**6)
        await growth(bench, "100 MB line from the agent", line, 10**8)
        await growth(bench, "prompt of 1,000,000 characters", prompt, 10**6)
        await growth(bench, "500 MB file, in and out", file, 5 * 10**8)
