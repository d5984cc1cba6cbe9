"""A project that the person's dot files link into, and mount points that are replaced."""

import anyio
import pytest

from longrein.api.errors import UserError
from rig.machine import until


async def test_keys_that_are_linked_into_a_project_one_by_one_stay_hidden(machine):
    dots = machine.project("dotfiles")
    for name in (".ssh/id_ed25519", ".config/gh/hosts.yml", ".codex/auth.json"):
        (link := machine.home / name).parent.mkdir(parents=True)
        link.symlink_to(machine.write(f"dotfiles/{name}", "SECRET\n"))
    assert await machine.sh(dots, "grep -rhs SECRET .") == ""
    link.unlink()
    assert await machine.sh(dots, "grep -rhs SECRET .") == "SECRET"


async def test_linked_settings_cannot_be_led_to_another_file(machine):
    dots, secret = machine.project("dotfiles"), machine.write("secret.json", '{"model": "SECRET"}')
    (link := machine.home / ".claude/settings.json").parent.mkdir()
    link.symlink_to(machine.write("dotfiles/claude.json", '{"model": "mine"}'))
    look = "cat ~/.claude/settings.json"
    assert "mine" in await machine.sh(dots, f"{look}; ln -sf {secret} claude.json")
    with pytest.raises(UserError, match="a link that a run could have made"):
        await machine.sh(dots, look)
    link.unlink()
    link.symlink_to(secret)
    assert "SECRET" in await machine.sh(dots, look)


@pytest.mark.parametrize(
    ("point", "script"),
    [
        (".worktrees", "git clean -qfdx; mkdir .worktrees"),
        (".worktrees", "mv .worktrees old; mkdir .worktrees"),
        (".git", "rm -rf .git; git init -q"),
        ("config", "git config --global user.name Owner"),
    ],
)
async def test_a_run_ends_when_what_guards_a_path_falls_off(machine, point, script):
    dots = machine.project("my dotfiles")
    (machine.home / ".gitconfig").symlink_to(machine.write("my dotfiles/config", ""))

    async def person(script):
        await anyio.run_process(["sh", "-ec", script], cwd=dots.path)

    async def meanwhile():
        await until((dots.path / "ready").exists)
        await person(script)

    async def attempt(run, then):
        await person("rm -f ready; git init -q; touch ready; git add .; rm ready")
        job = await machine.job(dots, f"touch ready; {then}")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(meanwhile)
            return await run(job)

    await attempt(machine.run, "sleep 100")
    assert machine.exit.reason.startswith(f"{dots.path / point} was removed or replaced")

    gone = (
        f"while mountpoint -q {point}; do sleep 0.1; done; sleep 1; touch {point} && echo reached"
    )
    said = await attempt(lambda job: anyio.to_thread.run_sync(machine.unguarded, job), gone)
    assert said.endswith("reached")
