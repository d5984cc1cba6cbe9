"""20,000 turns through the console transport, which has no rate limit."""

import asyncio
import os
import subprocess
import tempfile

from rig.world import LONGREIN

TURNS, STEP, CHATS = 20_000, 2_500, 4


def snapshot(world):
    return {
        "resident MiB": world.usage()[1],
        "open files": len(os.listdir(f"/proc/{world.daemon.pid}/fd")),
        "store MiB": sum(p.stat().st_size for p in world.state.glob("longrein.db*")) / 2**20,
        "files in the home and temporary folders": len(list(world.root.rglob("*"))),
    }


async def measure(bench):
    async with bench.world() as world:
        world.use_stand_in()
        folders = [world.add_project(f"p{number}") for number in range(CHATS)]
        world.env["TMPDIR"] = tempfile.mkdtemp(dir=world.root)
        await world.start()
        lines = "".join("hello\n" if n % 50 else "/new hello\n" for n in range(STEP // CHATS))

        def chat(folder):
            argv, options = [LONGREIN, "chat"], {"text": True, "capture_output": True}
            done = subprocess.run(argv, input=lines, cwd=folder, env=world.env, **options)
            return done.stdout.count("done · ")

        snapshots = []
        for _ in range(TURNS // STEP):
            done = await asyncio.gather(*(asyncio.to_thread(chat, folder) for folder in folders))
            assert sum(done) == STEP, done
            snapshots.append(snapshot(world))
        for name, last in snapshots[-1].items():
            course = ", ".join(f"{each[name]:.4g}" for each in snapshots)
            earlier = ("half way", snapshots[len(snapshots) // 2 - 1][name])
            bench.row(f"{name} ({course})", last, "", beside=earlier, at_most=1.05)
