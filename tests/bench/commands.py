"""The chat commands that touch no worktree, with one project and with 200."""

import asyncio

from bench._bench import QUIET_S

COMMANDS = {
    "/help": "Commands",
    "/start": "Commands",
    "/hosts": "No such host",
    "/status": "engine:",
    "/new": "New conversation",
    "/cancel": "Nothing is running",
    "/agent": "Default engine",
    "/model": "Model of",
    "/reasoning": "Reasoning of",
    "/plan": "no plan yet",
    "/compact": "no conversation",
    "/projects": "Projects",
    "/bash expr 6000 + 42": "6042",
    "/bash expr 7000 + 42": "7042",
}


async def timings(bench, projects):
    async with bench.world() as world:
        world.use_stand_in()
        for number in range(projects - 1):
            world.add_project(f"p{number}")
        chats = [world.tg.add_user(1000 + number) for number in range(len(COMMANDS))]
        world.config["telegram"]["allowed_users"] += chats
        await world.start()
        await asyncio.sleep(QUIET_S)
        return [
            await bench.time(world, command, expected, chat, quiet_s=0.3)
            for (command, expected), chat in zip(COMMANDS.items(), chats, strict=True)
        ]


async def measure(bench):
    small, large = await timings(bench, 1), await timings(bench, 200)
    for command, one, many in zip(COMMANDS, small, large, strict=True):
        bench.row(f"{command} (1 project: {one:.3f} s), 200 projects", many, at_most=0.1)
