"""Past each stated limit comes a refusal, from a daemon whose memory is capped."""

from pathlib import Path

import pytest

from rig.world import OWNER

CAP = ("prlimit", f"--data={700 * 2**20}:unlimited")


async def test_prompt_line_and_answer(world):
    world.use_stand_in()
    await world.start(prefix=CAP)
    refused = await world.cli("chat", stdin="x" * 1_000_001)
    assert "more than 1,000,000 characters" in refused.stdout

    chat = await world.cli("chat", stdin="BIG 140000000\nFLOOD\nstill here")
    skipped, flooded, following = chat.stdout.split("ctx: shop\nclaude --resume", 3)[:3]
    assert "done · " in skipped and "skipped a line of output over 128 MiB" in skipped
    assert "error · " in flooded and "passed 16,000,000 characters" in flooded
    assert "still here" in chat.stdout and following


async def test_the_queue(world):
    world.use_stand_in()
    await world.start(prefix=CAP)
    await world.say("busy\nSLEEP 600")
    await world.sees("busy")
    *_, surplus = [await world.say(f"message {number}") for number in range(101)]
    [refusal] = await world.until(lambda: world.replies(surplus, OWNER))
    assert "100 messages are waiting" in refusal.text
    assert world.metrics()["longrein_queue_depth"] == 100


async def test_an_agent_that_dies_on_a_full_disk_is_reported_as_it_ended(world):
    world.use_stand_in()
    (runs := world.state / "runs").mkdir(mode=0o700)
    small = 'mount -t tmpfs -o size=1m tmpfs "$0"; exec "$@"'
    await world.start(prefix=("unshare", "-Urm", "sh", "-ec", small, runs))
    asked = await world.say("begun\nSLEEP 4\nEXIT 3 out of luck")
    await world.sees("begun")
    with pytest.raises(OSError, match="No space"):
        Path(f"/proc/{world.daemon.pid}/root{runs}/ballast").write_bytes(bytes(2**21))
    final = (await world.final(asked)).text
    assert final.startswith("error") and "status 3" in final and "out of luck" in final
