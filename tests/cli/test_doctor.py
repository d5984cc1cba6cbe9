"""`longrein doctor` passes a healthy machine, and each check fails on one that is not."""

import asyncio
import os
import pwd
import re
import subprocess

from longrein.app.checks import machine, sandbox
from longrein.config.sandbox import Sandbox
from rig.world import LONGREIN


async def doctor(world, *prefix):
    """The exit status and the report, in which each problem must have a remedy."""
    run = {"env": world.env, "capture_output": True, "text": True}
    done = await asyncio.to_thread(subprocess.run, [*prefix, LONGREIN, "doctor"], **run)
    print(done.stdout)
    assert not done.stderr
    assert not re.search(r"^(error|warning) .*\n(?! +\S)", done.stdout, re.MULTILINE)
    return done.returncode, re.sub(" +", " ", done.stdout)


def absent(report, *patterns):
    return [pattern for pattern in patterns if not re.search(f"(?m)^{pattern}", report)]


async def test_a_healthy_installation_passes_beside_its_daemon(world):
    world.sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git")
    world.config["projects"]["shop"]["chat_id"] = world.tg.add_group(forum=True)
    await world.start()
    await world.turn("@work SAY hi")
    homes = set(world.state.glob("projects/*"))
    status, report = await doctor(world)
    assert status == 0
    assert not absent(
        report,
        "ok token Telegram accepts @loopback_bot",
        "ok chat User 42",
        "ok topics",
        "ok daemon",
        "ok sandbox a command ran",
        "ok sandbox the proxy refuses",
        "ok toolchains .*git, python3",
        r"ok claude starts in the sandbox: \d",
        "ok claude has a login",
        "ok /shop its origin answers",
        f"ok /shop {world.shop}",
        "ok git",
        "ok modes",
        "(ok|warning) disk",
    )
    assert set(world.state.glob("projects/*")) == homes
    assert "SAY hi" in (await world.turn("RECALL")).text


async def test_each_fault_is_found(world):
    tg, config = world.tg, world.config
    world.sh(
        """mkdir .ssh tools plain; echo key >.ssh/id_ed25519
        printf '#!/bin/sh\\necho broken >&2; exit 3' | tee tools/claude >tools/cargo
        printf '#!/bin/sh\\n[ "$1" = --version ] && echo git 2.20 || /usr/bin/git "$@"' >tools/git
        chmod +x tools/*; chmod 644 .local/state/longrein/telegram.session""",
        world.home,
    )
    world.sh("mkdir .worktrees; git remote add origin /nowhere; git config core.hooksPath .husky")
    config["projects"]["shop"] |= {"worktree_base": "trunk", "chat_id": -1009999999999}
    config["projects"]["shop"]["sandbox"] = {"read_only": ["~/.ssh"], "allow_hosts": ["*.invalid"]}
    forum = tg.add_group(forum=True, admin=False)
    linked = world.add_project("linked", chat_id=forum, sandbox={"network": "host"})
    (linked / ".worktrees").symlink_to(world.root)
    config["projects"]["plain"] = {"path": "~/plain", "sandbox": {"backend": "none"}}
    config["projects"]["gone"] = {"path": "~/gone", "default_engine": "codex"}
    config["telegram"]["allowed_users"].append(77)
    config["engines"]["claude"] = {"command": "~/tools/claude"}
    config["files"] = {"allowed_users": [5]}
    config["voice"] = {"python": "/nowhere/python"}
    (world.home / ".gitconfig").unlink()
    world.env["PATH"] = f"{world.home}/tools:{world.env['PATH']}"
    world.write_config()
    status, report = await doctor(world)
    assert status == 1
    assert not absent(
        report,
        "warning chat The bot cannot write to the user 77",
        "error chat The bot is not in the chat -1009999999999",
        "warning chat .*hears only commands",
        "warning topics",
        "warning daemon It is not running",
        "warning files .*has 5",
        "warning voice",
        "error modes .*telegram.session",
        "warning systemd No user manager",
        "error /shop An agent can read .*id_ed25519",
        "error /shop The proxy did not refuse",
        "warning /linked Runs share this machine's network",
        "warning /plain Its runs have no sandbox",
        "warning toolchains .*cargo does not start",
        "error claude It does not start in the sandbox: broken",
        "error claude It is not logged in",
        "error codex Codex is not installed",
        "warning git git 2.20",
        "warning /shop git does not ignore",
        "warning /shop The base branch trunk",
        "warning /shop git does not know who",
        "warning /shop Your git runs .*husky",
        "error /shop Its origin cannot be reached",
        "error /linked .*is not a real folder",
        "warning /plain .*is not a git repository",
        "error /gone .*is not a folder",
    )


async def test_a_rejected_token_and_a_kernel_without_user_namespaces(world):
    world.config["telegram"]["bot_token"] += "x"
    world.config |= {"default_engine": "clod", "files": {"uploads_dir": "../out"}}
    world.tg.seed_session(world.state / "telegram.session", logged_in=False)
    world.write_config()
    limit = 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'  # of the new namespace alone
    status, report = await doctor(world, "unshare", "-Ur", "sh", "-ec", limit, "sh")
    assert status == 1
    assert not absent(
        report,
        "error config default_engine names",
        "error token Telegram rejected the bot token",
        "error files",
        "error sandbox The sandbox cannot start",
        "error namespaces user.max_user_namespaces is 0",
    )


async def test_a_config_that_stays_readable_a_broken_plugin_and_a_stale_daemon(world):
    world.use_stand_in()
    await world.start()
    world.config["metrics"]["listen"] = ""
    world.write_config()
    await world.sees("Restart longrein")
    write(world.root, "site/bad-1.dist-info/METADATA", "Name: bad\nVersion: 1\n")
    write(world.root, "site/bad-1.dist-info/entry_points.txt", "[longrein.commands]\nbad = no:Bad")
    world.env["PYTHONPATH"] = str(world.root / "site")
    # A copy, because the running daemon would make the file itself private again.
    frozen = 'install -m644 "$0" ~/copy; mount --bind -o ro ~/copy "$0"; exec "$@" 2>/dev/null'
    _, report = await doctor(world, "unshare", "-Urm", "sh", "-ec", frozen, world.config_file)
    assert not absent(
        report,
        "error config Other users can read",
        "warning plugins The plugin bad",
        "warning daemon It still has the old metrics.listen",
    )


async def test_a_broken_config_and_a_full_disk(world):
    world.config_file.write_text("max_turns = 0")
    small = f'mount -t tmpfs -o size=9M,mode=700 tmpfs {world.state}; exec "$@"'
    status, report = await doctor(world, "unshare", "-Urm", "sh", "-ec", small, "sh")
    assert status == 1
    assert not absent(report, "error config .*line 1", "ok sandbox a command ran", "error disk")


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


def test_ubuntus_restriction_gets_a_profile_and_no_sysctl(tmp_path):
    write(tmp_path, name := "proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")
    [found] = machine.namespaces(tmp_path)
    assert "userns," in found.remedy and "sysctl" not in found.remedy
    write(tmp_path, name, "0\n")
    assert not list(machine.namespaces(tmp_path))


def test_lingering_and_delegation(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    write(tmp_path, "systemd/private", "")
    uid = os.getuid()
    group = f"sys/fs/cgroup/user.slice/user-{uid}.slice/user@{uid}.service/cgroup.controllers"
    write(tmp_path, group, "memory pids")
    linger, limits = machine.user_manager(tmp_path)
    assert "enable-linger" in linger.remedy and "cannot limit cpu." in limits.text
    write(tmp_path, group, "cpu memory pids")
    write(tmp_path, f"var/lib/systemd/linger/{pwd.getpwuid(uid).pw_name}", "")
    assert [found.level for found in machine.user_manager(tmp_path)] == ["ok"]


def test_limits_must_reach_the_cgroup():
    assert sandbox.judge_limits(f"{8 * 2**30}\n4096\n180000 100000\n", Sandbox()).level == "ok"
    for read_back in ("", "max\n4096\n180000 100000", f"{9 * 2**30}\n4096\n180000 100000"):
        assert sandbox.judge_limits(read_back, Sandbox()).level == "error"
