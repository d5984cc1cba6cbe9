"""`longrein chat-id`, alone and beside the daemon."""

import pytest

from longrein.config.load import load
from rig.terminal import Terminal
from rig.world import OWNER


@pytest.mark.parametrize("daemon", [False, True])
async def test_it_saves_a_new_group_and_heeds_no_stranger(world, daemon):
    world.use_stand_in()
    await world.start() if daemon else world.write_config()
    theirs, ours = world.tg.add_group(), world.tg.add_group(admin=False)
    with Terminal(world, "chat-id", "--project", "Shop") as terminal:
        await terminal.expect("/start@loopback_bot")
        await world.say("/start@loopback_bot", theirs, user_id=666)
        await world.say("/start@loopback_bot", ours, user_id=OWNER)
        await terminal.expect(f"{ours}\r\nGroup .* is now the chat")
        assert await terminal.status() == 0
    assert load(world.config_file).projects["shop"].chat_id == ours

    late = await world.cli("chat-id", "--wait", 0.2)
    assert (late.returncode, late.stdout) == (1, "") and "No message came" in late.stderr
    assert "No project is named" in (await world.cli("chat-id", "--project", "x")).stderr
