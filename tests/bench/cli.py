"""The commands that need no Telegram, on a small and a large config."""

import asyncio
import subprocess
import sys
import time
from statistics import median

from rig.world import LONGREIN

COMMANDS = (
    "--help",
    "--version",
    "config path",
    "config list",
    "config get default_project",
    "config set stall_s 200",
    "init",
    "import takopi",
    "plugins",
    "status",
    "chat",
    "login codex --api-key",
    "login codex --forget",
    "plugins --load",
    "attach --help",
    "service --help",
    "chat --help",
    "doctor --help",
    "setup --help",
)


def seconds(world, argv):
    def once():
        began = time.monotonic()
        subprocess.run(
            argv, env=world.env, cwd=world.shop, input=b"/status", capture_output=True, check=True
        )
        return time.monotonic() - began

    return median(once() for _ in range(7))


async def measure(bench):
    async with bench.world() as world:
        world.use_stand_in()
        (world.home / ".takopi").mkdir()
        (world.home / ".takopi/takopi.toml").write_text('[projects.old]\npath = "~/old"\n')
        await world.start()
        bench.row("Python with nothing to do", seconds(world, [sys.executable, "-c", ""]))
        for size, commands in ((1, COMMANDS), (100, COMMANDS[3:11])):
            for number in range(size - 1):
                project = {"path": f"~/src/p{number}", "check": "make", "env": {"PORT": "80"}}
                world.config["projects"][f"p{number}"] = project
            world.write_config()
            for command in commands:
                took = await asyncio.to_thread(seconds, world, [LONGREIN, *command.split()])
                bench.row(f"longrein {command}, projects: {size}", took, at_most=0.2)
        await world.stop()
