"""/ctx, /topic, /trigger and /file on small and large inputs, and a 500 MB transfer."""

import asyncio
import os
import time
from itertools import pairwise
from pathlib import Path

from bench._bench import percentile
from rig.world import OWNER

LARGE = 500 * 10**6


def memory_mib(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


async def measure(bench):
    async with bench.world() as world:
        tg = world.tg
        world.use_stand_in()
        users = [tg.add_user(number) for number in range(101, 121)]
        world.config["telegram"]["allowed_users"] += users
        for number in range(200):
            world.config["projects"][f"p{number}"] = {"path": str(world.shop)}
        world.sh("mkdir few many; seq 10 | split -l1 - few/; seq 5000 | split -l1 -a4 - many/")
        await world.start()
        await world.turn("warm up")

        async def timed(chat, sending, expected):
            """In a chat that has been quiet, seconds until the bot shows `expected`."""
            seen, began = len(tg.log), time.monotonic()
            await sending
            shown = await world.until(
                lambda: [e for e in tg.log[seen:] if e.chat_id == chat and expected in e.text], 600
            )
            return shown[0].time - began

        async def command(text, expected, *, group=False, at_most=0.1):
            chat = tg.add_group(forum=True, admins=[OWNER]) if group else users.pop()
            seconds = await timed(chat, world.say(text, chat, user_id=OWNER), expected)
            bench.row(text, seconds, at_most=at_most)

        def put(name, data):
            chat = users.pop()
            return timed(chat, tg.user_sends_file(chat, name, data, caption="/file put"), "Saved")

        def get(path):
            chat = users.pop()
            return timed(chat, world.say(f"/file get {path}", chat), "from shop")

        await put("first", b"It opens the connection for files.")
        await command("/ctx", "bound:")
        await command("/trigger mentions", "trigger:", group=True)
        await command("/topic p199 @x", "Created", group=True)
        bench.row("/file put, 1 KB", await put("small", bytes(1000)), at_most=0.1)
        await command("/file get README", "from shop")
        bench.row("/file get, a folder of 10 files", await get("few"))
        bench.row("/file get, a folder of 5,000 files", await get("many"))
        await command("/ctx set p199", "is bound")

        async def gap_between_edits(work):
            """Its p95, in a chat that streams while `work` runs."""
            chat = users.pop()
            await world.say(f"@b{chat} STREAM 60000 600", chat)
            await world.until(lambda: [e for e in tg.log if e.chat_id == chat and "w1" in e.text])
            seen = len(tg.log)
            result = await work
            # After 25 edits in a minute a chat is slowed on purpose.
            times = [e.time for e in tg.log[seen:] if e.chat_id == chat][:20]
            await world.say("/cancel", chat)
            return result, percentile([b - a for a, b in pairwise(times)], 0.95)

        async def at_least(seconds, work):
            return (await asyncio.gather(work, asyncio.sleep(seconds)))[0]

        _, quiet = await gap_between_edits(asyncio.sleep(8))
        data, pid = os.urandom(10**6) * (LARGE // 10**6), world.daemon.pid
        for name, work in (("put", lambda: put("big", data)), ("get", lambda: get("incoming/big"))):
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # It resets the peak.
            before = memory_mib(pid, "VmRSS")
            seconds, gap = await gap_between_edits(at_least(5, work()))
            bench.row(f"/file {name}, 500 MB", seconds)
            added = memory_mib(pid, "VmHWM") - before
            bench.row("  added to the daemon's memory, at the peak", added, "MiB", at_most=50)
            bench.row(
                "  gap between another chat's edits, p95", gap, beside=("quiet", quiet), at_most=1.1
            )
