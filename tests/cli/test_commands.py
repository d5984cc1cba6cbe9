"""The commands that need no daemon: config, init and import, and how all of them fail."""

import re
import tomllib

import pytest

from longrein.config.load import load
from longrein.config.reserved import CLI_COMMANDS


def failure(done):
    """The exit status and the error's line, which a hint must follow."""
    problem, hint = done.stderr.splitlines()
    assert problem.startswith("longrein: ") and hint and not done.stdout
    return f"{done.returncode} {problem.removeprefix('longrein: ')}"


async def test_config_edits_keep_comments_and_order(world):
    world.config_file.write_text(text := '# top\n[projects.shop]\npath = "x"  # here\n')
    for key, value, shown in [
        ("max_turns", "3", "3"),
        ("projects.Shop.chat_id", "-100123", "-100123"),
        ("projects.shop.worktree_base", "1.10", "1.10"),
        ("projects.shop.check", "true # for now", "true # for now"),
        ("projects.shop.copy", "['.env', 'é']", '[".env", "é"]'),
        ("telegram.bot_token", "123:abc", "123:abc"),
    ]:
        assert (await world.cli("config", "set", key, value)).returncode == 0
        assert (await world.cli("config", "get", key)).stdout == shown + "\n"
    listed = (await world.cli("config", "list")).stdout
    assert 'telegram.bot_token = "[secret]"' in listed
    whole = (await world.cli("config", "list", "--secrets")).stdout
    assert tomllib.loads(whole) == tomllib.loads(world.config_file.read_text())
    assert text.removeprefix("# top\n") in world.config_file.read_text()
    assert world.config_file.stat().st_mode & 0o777 == 0o600
    await world.cli("config", "unset", "max_turns")
    assert failure(await world.cli("config", "get", "max_turns")) == "1 max_turns is not set."


async def test_a_refused_edit_changes_nothing(world):
    world.write_config()
    before = world.config_file.read_text()
    for args, expected in [
        ("set max_turns many", "2 .*max_turns has a wrong value"),
        ("set telegram.api_idd 1", "2 .*unknown key telegram.api_idd"),
        ("set default_engine clod", "2 default_engine names the engine 'clod'"),
        ("set projects.diff.path /x", "2 The project diff has the name of"),
        ("set default_project.x 1", "2 default_project is a value"),
        ("set projects.shop.check \udcff", "2 .*not UTF-8"),
        ("set a..b 1", "2 'a..b' is no key"),
        ("get telegram", "2 telegram is a table"),
        ("unset projects.shop", "2 .*default_project is shop"),
        ("unset stall_s", "1 stall_s is not set"),
        ("set max_turns", "2 Missing argument"),
    ]:
        assert re.match(expected, failure(await world.cli("config", *args.split())))
    assert world.config_file.read_text() == before
    world.config_file.write_text("[[")
    assert re.match("2 .*line 1", failure(await world.cli("config", "list")))


async def test_the_config_option_works_in_each_position(world):
    for args in ("--config x config path", "config --config x path", "config path --config x"):
        assert (await world.cli(*args.split())).stdout == f"{world.shop}/x\n"


async def test_an_error_is_one_line_and_a_hint(world):
    assert failure(await world.cli("stats")).startswith("2 No such command 'stats'.")
    assert failure(await world.cli("status")) == "1 longrein is not running."
    assert failure(await world.cli("chat-id")).startswith("78 The config lacks")
    assert failure(await world.cli("init", "--config", "README/x")).startswith("78 Cannot read")


@pytest.mark.parametrize("name", CLI_COMMANDS)
async def test_a_command_starts_without_the_heavy_libraries(world, name):
    world.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = await world.cli(name, "--help")
    assert done.returncode == 0 and f"longrein {name}" in done.stdout
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "click" in imported
    assert not imported & {"pyrogram", "structlog", "prompt_toolkit", "prometheus_client"}


async def test_init_adds_the_main_checkout_and_its_base_branch(world):
    world.sh("git clone -q . '../My Web'; cd '../My Web'; git switch -qc wip")
    world.sh(
        "git worktree add -q ../linked; mkdir ../linked/deep", web := world.home / "src/My Web"
    )
    assert (await world.cli("init", cwd=web.parent / "linked/deep")).returncode == 0
    assert (await world.cli("init")).stdout == f"Added {world.shop} as /shop.\n"
    config = load(world.config_file)
    assert config.default_project == "my-web"
    assert (config.projects["my-web"].path, config.projects["my-web"].worktree_base) == (
        str(web),
        "main",
    )

    await world.cli("config", "set", "projects.shop.worktree_base", "develop")
    await world.cli("init", "SHOP", "--default")
    config = load(world.config_file)
    assert (config.default_project, config.projects["shop"].worktree_base) == ("shop", "develop")
    assert failure(await world.cli("init", "shop", cwd=web)) == f"1 /shop is {world.shop} now."
    await world.cli("init", "shop", "--force", cwd=web)
    assert load(world.config_file).projects["shop"].path == str(web)


async def test_init_refuses_bad_names_and_the_home_folder(world):
    world.sh("git init -q; mkdir notes", world.home)
    assert "chat command" in failure(await world.cli("init", "claude"))
    assert "cannot name" in failure(await world.cli("init", "a b"))
    assert "whole home folder" in failure(await world.cli("init", cwd=world.home))
    assert not world.config_file.exists()
    await world.cli("init", cwd=world.home / "notes")
    assert load(world.config_file).projects["notes"].path == str(world.home / "notes")


TAKOPI = """
default_project = "Diff"
watch_config = true
[transports.telegram]
bot_token = "123:abc"
chat_id = "42"
session_mode = "chat"
show_resume_line = false
voice_transcription = true
voice_transcription_api_key = "voice-key"
topics = { enabled = true }
files = { uploads_dir = "in", allowed_user_ids = ["7"], deny_globs = ["*.key"] }
[projects.Diff]
path = "../src/d"
chat_id = "-1001"
default_engine = "amp"
[projects.shop]
path = "~/elsewhere"
worktree_base = "dev"
[projects.lost]
worktree_base = "dev"
[claude]
model = "opus"
allowed_tools = ["Read"]
[opencode]
model = 3
[codex]
profile = "work"
extra_args = ["-c", "a=1"]
[pi]
provider = "groq"
model = "big"
extra_args = ["--x"]
"""


async def test_import_takopi_carries_over_or_lists_every_key(world):
    assert "is missing" in failure(await world.cli("import", "takopi"))
    await world.cli("config", "set", "projects.shop.path", world.shop)
    (world.home / ".takopi").mkdir()
    (world.home / ".takopi/takopi.toml").write_text(TAKOPI)
    done = await world.cli("import", "takopi")
    assert tomllib.loads(written := world.config_file.read_text()) == {
        "default_engine": "codex",
        "default_project": "diff-project",
        "telegram": {"bot_token": "123:abc", "allowed_users": [42], "show_resume_line": False},
        "projects": {
            "shop": {"path": str(world.shop)},
            "diff-project": {"path": str(world.home / "src/d"), "chat_id": -1001},
        },
        "files": {"uploads_dir": "in", "allowed_users": [7], "deny_globs": ["*.key"]},
        "voice": {
            "model": "gpt-4o-mini-transcribe",
            "url": "https://api.openai.com/v1",
            "api_key": "voice-key",
        },
        "engines": {
            "claude": {"model": "opus"},
            "pi": {"model": "groq/big", "args": ["--x"]},
            "codex": {"args": ["-c", "a=1"]},
        },
    }
    assert set(re.findall(r"Left out (\S+):", done.stdout)) == {
        "watch_config",
        "transports.telegram.session_mode",
        "transports.telegram.topics.enabled",
        "projects.Diff.default_engine",
        "projects.lost.worktree_base",
        "claude.allowed_tools",
        "opencode.model",
        "codex.profile",
    }
    assert "Kept your own projects.shop.path" in done.stdout
    assert "Renamed the project diff" in done.stdout and "123:abc" not in done.stdout
    await world.cli("import", "takopi")
    assert world.config_file.read_text() == written


async def test_import_never_admits_a_whole_group(world):
    (old := world.root / "old.toml").write_text('bot_token = "1:a"\nchat_id = -1005\n')
    assert "Nobody is allowed yet" in (await world.cli("import", "takopi", old)).stdout
    assert load(world.config_file).telegram.allowed_users == ()
    await world.cli("import", "takopi", old, "--user", 9)
    bot = load(world.config_file).telegram
    assert (bot.bot_token, bot.allowed_users) == ("1:a", (9,))
