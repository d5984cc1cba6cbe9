"""The life of an installation, from the .deb and from pipx: install, work, upgrade, removal."""

import re
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from rig.model_api import Shell, Text, Tool
from rig.world import FINAL

WHEELS = "/opt/wheels /share/build /usr/share/python-wheels"
PIPX = f"PIP_NO_INDEX=1 PIP_FIND_LINKS='{WHEELS}' pipx"
APT = "sudo DEBIAN_FRONTEND=noninteractive apt-get -qy --no-install-recommends"
BEGAN = time.monotonic()


@pytest.fixture(autouse=True)
async def limited_and_patient(world):
    world.config["sandbox"] |= {"memory_max": "2G", "tasks_max": 512}
    world.config["stall_s"] = 3600
    for name in ("BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"):
        world.config["engines"]["claude"]["env"][name] = "3600000"


def passed(what):
    print(f"ok at {time.monotonic() - BEGAN:.0f} s: {what}", flush=True)


@asynccontextmanager
async def a_turn_outlives(service):
    """The agent is in mid-command while the block replaces the daemon, and its answer arrives."""
    world, name = service.world, f"go{time.monotonic_ns()}"
    command = f"echo once >>{name}.log; until [ -e {name} ]; do sleep 3; done"
    world.api.script(Shell(command), Text("carried on"))
    asked = await world.say("wait for the file")
    await world.until((world.shop / f"{name}.log").exists)
    before = await service.show("MainPID")
    yield
    await service.reaches("ActiveState", "active")
    assert await service.show("MainPID") != before
    assert not any(FINAL.match(reply.text) for reply in world.replies(asked))
    (world.shop / name).touch()
    final = await world.final(asked)
    assert final.text.startswith("done · claude") and "carried on" in final.text
    assert (world.shop / f"{name}.log").read_text() == "once\n"


async def works(service):
    world = service.world
    rating = await service.sh(f"systemd-analyze security {service.unit} | tail -n 1")
    assert float(re.search(r": (\d+\.\d)", rating)[1]) <= 1.5
    passed(f"ready; {rating}")

    async with a_turn_outlives(service):
        await service.reaches("StatusText", "connected to telegram; 1 turn running")
        groups = Path("/sys/fs/cgroup/user.slice").glob("**/longrein-shop_*.slice/longrein-run-*")
        limits = {
            ((group / "memory.max").read_text(), (group / "pids.max").read_text())
            for group in groups
        }
        assert limits == {(f"{2 << 30}\n", "512\n")}
        await service.ctl("restart")
    passed("a turn of Claude Code in a limited transient unit, across a restart")

    assert world.metrics()['longrein_turns_total{engine="claude",outcome="done"}'] == 1
    pid = await service.show("MainPID")
    assert f"as process {pid}," in await service.sh(f"{service.command} status")
    passed("a scrape, and the command line finds the daemon")

    options = [{"label": label, "description": label} for label in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Pick", "multiSelect": False, "options": options}
    world.api.script(Tool("AskUserQuestion", {"questions": [question]}), Text("painted"))
    asked, card = await world.say("paint it"), await world.sees("Which?")
    await service.ctl("restart")
    await service.reaches("StatusText", "connected to telegram")
    await world.tap(card, "Blue")
    assert "painted" in (await world.final(asked)).text and "Blue" in world.api.tool_results[-1]
    pid = await service.show("MainPID")
    passed("a question that was open across a restart")

    await service.ctl("reload")
    await service.logs("config reloaded")
    await service.reaches("ActiveState", "active")
    assert await service.show("MainPID") == pid
    passed("reload")

    await service.sh(f"kill -STOP {pid}")
    await service.reaches("NRestarts", "1")
    await service.reaches("ActiveState", "active")
    assert "Watchdog timeout" in await service.sh(f"sudo journalctl -u {service.unit}")
    assert "awake" in (await world.turn("SAY awake")).text
    passed("the watchdog replaced a hung daemon")


async def is_gone(service):
    world = service.world
    assert await service.show("ActiveState") == "inactive"
    await world.until(lambda: not any("claude" in line for line in world.processes().values()))
    assert await service.sh("find /etc/systemd /usr/lib/systemd -name 'longrein*'") == ""
    assert not Path(service.command).exists()
    assert world.config_file.exists() and (world.state / "longrein.db").exists()
    assert world.sh("git log --format=%s") == "first"
    passed("removal keeps the config, the state and the repository")


async def test_deb(world, service):
    await service.sh(f"{APT} install /share/first.deb")
    passed("installed")
    service.command = "/usr/bin/longrein"
    await service.install("--credential")
    assert (await service.show("FragmentPath")).endswith("/lib/systemd/system/longrein@.service")
    assert world.tg.token not in world.config_file.read_text()
    await works(service)

    async with a_turn_outlives(service):
        await service.sh(f"{APT} install /share/second.deb")
    assert (await service.sh("dpkg-query -W longrein")).endswith("-2")
    passed("a turn across an upgrade")

    await service.sh(f"{APT} remove longrein")
    assert await service.show("ActiveState") == "inactive"
    assert not Path("/usr/lib/longrein").exists()
    await service.sh(f"{APT} purge longrein")
    assert not Path("/etc/longrein").exists()
    await is_gone(service)


async def test_pipx(world, service):
    await service.sh(f"{PIPX} install /share/longrein-*.whl")
    passed("installed from a wheel")
    service.command = str(world.home / ".local/bin/longrein")
    await service.install()
    await works(service)

    await service.sh(
        "mkdir src/longrein; cd src/longrein; tar -xf /share/checkout.tar;"
        """sed -i 's/^version = .*/version = "99.0"/' pyproject.toml;"""
        "git init -q; git add .; git commit -qm next"
    )
    async with a_turn_outlives(service):
        await service.sh(f"{PIPX} runpip longrein install git+file://$HOME/src/longrein")
        await service.sh(f"{service.command} service install")
    assert (await service.sh(f"{service.command} --version")).endswith("99.0")
    passed("a turn across an upgrade from a git URL")

    await service.sh(f"{service.command} service uninstall; {PIPX} uninstall longrein")
    await is_gone(service)


async def test_the_deb_stops_and_starts_a_user_unit(world, service):
    world.use_stand_in()
    await service.sh(f"{APT} install /share/first.deb")
    service.command = "/usr/bin/longrein"
    await service.install("--user")
    await service.sh(f"{APT} remove longrein")
    assert await service.show("ActiveState") == "inactive"
    await service.sh(f"{APT} install /share/second.deb")
    assert await service.show("ActiveState") == "active"
    assert "again" in (await world.turn("again")).text
    await service.sh(f"{service.command} service uninstall; {APT} purge longrein")
