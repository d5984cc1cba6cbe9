"""Checkpoints on 50,000 files, /diff on 5,000 changes and a 50 MB file, /board on 50 worktrees."""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

import pytest

from longrein.commands.git import snapshots
from rig.machine import Machine
from rig.repository import HERE, Repository
from rig.world import OWNER

FILL = """for d in $(seq {folders}); do mkdir -p {top}/$d
    for f in $(seq 100); do echo $d $f >{top}/$d/$f.py; done; done"""
NUMSTAT = """cp -p .git/index .git/copy; export GIT_INDEX_FILE=.git/copy
    git add -N .; git diff --numstat HEAD"""


def seconds(shell, script):
    began = time.monotonic()
    shell(script)
    return time.monotonic() - began


async def checkpoints(bench, repo):
    repo.sh(FILL.format(folders=500, top="src"))
    repo.sh("git add .; git -c gc.auto=0 commit -qm all; sleep 1.1; git status")

    async def take(since=None):
        began = time.monotonic()
        snapshot, _ = await snapshots.take(repo.git, HERE, since)
        return snapshot, time.monotonic() - began

    _, first = await take()
    status, starts, ends = [], [], []
    for number in range(9):
        before, start = await take()
        repo.sh(f"echo {number} >>src/7/7.py; echo >src/new{number}.py")
        status.append(seconds(repo.sh, "git --no-optional-locks status"))
        after, end = await take(before)
        starts.append(start)
        ends.append(end)
    git = ("git status", median(status))
    bench.row("50,000 files: checkpoint before a turn", median(starts), beside=git, at_most=2)
    bench.row("50,000 files: checkpoint after two edits", median(ends), beside=git, at_most=2)
    bench.row("50,000 files: a worktree's first checkpoint", first, beside=git)
    bench.row("50,000 files: undo", await timed(repo.undo((before, after))), beside=git)


async def timed(work):
    began = time.monotonic()
    await work
    return time.monotonic() - began


async def commands(bench, world):
    world.use_stand_in()
    large = world.add_project("large")
    world.sh(FILL.format(folders=50, top="new"), large)
    world.sh(
        "yes 'a line of a very large text file, fifty bytes long' | head -n 1000000 >big", large
    )
    world.sh("echo /.worktrees >.git/info/exclude; echo more >>README")
    world.sh(
        "for n in $(seq 50); do git worktree add -q .worktrees/b$n; echo >.worktrees/b$n/a; done"
    )
    await world.start()
    await world.command("/diff /shop")
    for name, path in (("shop", world.shop), ("large", large)):
        git = min(seconds(lambda s, at=path: world.sh(s, at), NUMSTAT) for _ in range(2))
        took = await bench.time(world, f"/diff /{name}", " changed")
        work = "1 file" if name == "shop" else "5,000 files and one of 50 MB"
        bench.row(f"/diff, {work}: beyond git's {git:.3f} s", took - git, at_most=0.1)
    await world.until(lambda: any(m.document for m in world.tg.bot_messages(OWNER)))

    began = time.monotonic()
    await world.command("/board")
    await world.sees("Ready to review (50)")
    bench.row("/board, 50 worktrees: until all are measured", time.monotonic() - began)
    took = await bench.time(world, "/board", "Ready to review (50)")
    bench.row("/board, 50 worktrees: from stored figures", took, at_most=0.5)
    await asyncio.sleep(3)
    bench.row("/branches, 50 worktrees", await bench.time(world, "/branches", "50 worktrees"))
    bench.row("/land, until the offer", await bench.time(world, "/land @b1", "on main?"))


async def measure(bench):
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        await checkpoints(bench, Repository(Machine(Path(root), patch)))
    async with bench.world() as world:
        await commands(bench, world)
