"""Cost against size, and one group's limit shared among 20 topics."""

import asyncio
import time
from collections import defaultdict
from itertools import pairwise
from statistics import median

from rig.world import OWNER

TOPICS, WATCHED_S = 20, 260


async def cost(bench, prompt):
    """The daemon's CPU seconds and its growth in MiB, for one turn."""
    async with bench.world() as world:
        world.use_stand_in()
        await world.start()
        await world.turn("warm up")
        before = world.usage()
        await world.turn(prompt)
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


async def measure(bench):
    shared = asyncio.create_task(topics(bench))  # It mostly waits, and the rest counts CPU time.
    for work, usual, large in (
        ("1 MB answer streamed for 10 s", "PROSE 100000 10", "PROSE 1000000 10"),
        ("100 MB line from the agent", "BIG 10000000", "BIG 100000000"),
    ):
        costs = [(*await cost(bench, usual), *await cost(bench, large)) for _ in range(3)]
        small_s, _, large_s, grown = map(median, zip(*costs, strict=True))
        bench.row(f"{work}: daemon's CPU", large_s, beside=("a tenth of it", small_s), at_most=10)
        bench.row("  peak memory added", grown, "MiB")
    await shared
