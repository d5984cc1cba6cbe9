"""Each mistake gets one clear message, and the next message works."""

from rig.world import OWNER


async def test_mistakes_in_a_message(world):
    world.use_stand_in()
    await world.start()
    for text, complaint in {
        "/shpo @fix go": "No project is named shpo.\nDid you mean /shop?",
        "@../up go": "cannot be a branch",
        "@a @b go": "more than one branch",
        "/codex go": "Install it with",
    }.items():
        asked = await world.say(text)
        await world.sees(complaint)
        await world.until(lambda asked=asked: len(world.replies(asked)) == 1)
    assert (await world.turn("/claude - fix a")).text.startswith("done")
    assert world.sh("git branch; git worktree list").count("\n") == 1


async def test_a_missing_login_names_the_command_and_keeps_the_prompt(world):
    del world.config["engines"]["claude"]["env"]["ANTHROPIC_API_KEY"]
    await world.start()
    asked = await world.say("SAY at last")
    refused = await world.final(asked)
    assert refused.text.startswith("error") and "longrein login claude" in refused.text
    assert (await world.cli("login", "claude", "--api-key", stdin="new-key\n")).returncode == 0
    await world.tap(refused, "Retry")
    assert "at last" in (await world.sees("done · ")).text
    assert world.api.requests[-1].headers["x-api-key"] == "new-key"

    expired = await world.turn("FAIL 401")
    assert "longrein login claude" in expired.text and "new-key" not in world.log
    assert "at last" in (await world.turn("RECALL")).text


async def test_a_session_that_is_gone_offers_a_new_conversation(world):
    await world.start()
    gone = await world.turn("SAY hello\nclaude --resume 11111111-2222-4333-8444-555555555555")
    assert "no longer has this conversation" in gone.text
    await world.tap(gone, "new conversation")
    fresh = await world.sees("done · ")
    assert "hello" in fresh.text and "11111111" not in fresh.text
    assert len(world.tg.bot_messages(OWNER, "error · ")) == 1
