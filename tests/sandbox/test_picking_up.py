"""The daemon is replaced at the moments when that is hardest."""

import asyncio
import json
import resource
import signal

from rig.manager import Manager

FAIL = "RAW " + json.dumps({"type": "result", "is_error": True, "result": "failed"})
TOOL = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "true"}}
ACTS = "RAW " + json.dumps({"type": "assistant", "message": {"content": [TOOL]}})
GATE = "RAW " + json.dumps(
    {"type": "control_request", "request_id": "g", "request": {"subtype": "hook_callback"}}
)


def runs(world):
    return sorted((world.state / "runs").iterdir())


def run_with(world, text):
    journals = (run / "journal" for run in runs(world))
    return next((j.parent for j in journals if j.exists() and text in j.read_text()), None)


def slow_checkpoints(world):
    """A checkpoint waits for as long as `hold.slow` exists."""
    world.sh(
        "echo '*.slow filter=slow' >.gitattributes; git add .; git commit -qm attributes\n"
        "git config filter.slow.clean 'while test -e hold.slow; do sleep 0.1; done; cat'"
    )
    return world.shop / "hold.slow"


async def test_a_sandbox_that_was_tightened_applies_after_a_restart(world):
    (shared := world.root / "shared").mkdir()
    world.config["sandbox"]["writable"] = [str(shared)]
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        await world.turn(f"RUN echo before >>{shared}/file")
        await world.stop()
        del world.config["sandbox"]["writable"]
        await world.start(prefix=manager.prefix)
        await world.turn(f"RUN echo after >>{shared}/file")
        assert (shared / "file").read_text() == "before\n"


async def test_a_turn_that_a_retry_overtook_outlives_the_daemon(world):
    world.use_stand_in()
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        failed = await world.turn(FAIL)
        await world.say("busy\nSLEEP 4")
        await world.sees("busy")
        asked = await world.say("overtaken\nSLEEP 5")
        await world.sees("queued · ")
        await world.tap(failed, "Retry")
        await world.sees("overtaken")
        await world.kill()
        await world.start(prefix=manager.prefix)
        assert (await world.final(asked)).text.startswith("done")


async def test_a_steer_that_was_taken_while_the_daemon_was_down_runs_once(world):
    world.use_stand_in()
    for number in range(4):
        world.add_project(f"p{number}")
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        for number in range(4):  # Runs are picked up in a random order, and it must not be last.
            await world.turn(f"/p{number} hello")
        first = await world.say("/shop busy\nSLEEP 6")
        await world.sees("busy")
        await world.say("/shop MARK ran steered")
        await world.tap(await world.sees("queued · "), "Steer")
        await asyncio.sleep(0.3)
        await world.kill()
        await world.until((world.shop / "ran").exists)
        await world.start(prefix=manager.prefix)
        await world.final(first)
        await world.turn("/shop last")
        assert (world.shop / "ran").read_text() == "steered\n"


async def test_the_answer_of_an_agent_that_has_printed_much_survives_a_restart(world):
    world.use_stand_in()
    hold = slow_checkpoints(world)
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        asked = await world.say(f"{ACTS}\nBIG 68000000\nSLEEP 3\nMARK hold.slow x\nthe answer")
        await world.until(hold.exists)
        await world.until((run_with(world, "the answer") / "exit").exists, 20)
        await asyncio.sleep(0.5)
        await world.stop(signal.SIGTERM)
        hold.unlink()
        await world.start(prefix=manager.prefix)
        assert "the answer" in (await world.final(asked)).text


async def test_no_tool_runs_before_the_checkpoint_even_after_a_restart(world):
    world.use_stand_in()
    hold = slow_checkpoints(world)
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        control = await world.turn(f"SLEEP 3\n{ACTS}\nMARK README first")
        assert "Undo" in [button.text for button in control.buttons]
        hold.write_text("x")
        asked = await world.say(f"begun\n{GATE}\nSLEEP 10\n{ACTS}\nMARK README second")
        await world.sees("begun")
        await world.stop()
        hold.unlink()
        await world.start(prefix=manager.prefix)
        final = await world.final(asked)
        assert "Undo" in [button.text for button in final.buttons], final.text


async def test_a_torn_journal_entry_does_not_keep_the_daemon_from_starting(world):
    world.use_stand_in()
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        await world.turn("one")
        await world.kill()
        with (run_with(world, "one") / "journal").open("ab") as journal:
            journal.write(b'[400,{"type":"Prompt","id":"')  # as a kill during the write leaves it
        await world.start(prefix=manager.prefix)
        await world.turn("two")
        await world.stop()
        await world.start(prefix=manager.prefix)


async def test_a_late_stop_does_not_cancel_the_next_turn_after_a_restart(world):
    world.use_stand_in()
    hold = slow_checkpoints(world)
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        hold.write_text("x")
        first = await world.say("quick")
        await world.tap(await world.sees("quick"), "Stop")
        hold.unlink()
        await world.final(first)
        asked = await world.say("second\nSLEEP 8")
        await world.sees("second")
        await world.kill()
        await world.start(prefix=manager.prefix)
        assert (await world.final(asked)).text.startswith("done")


async def test_a_prompt_is_not_given_to_an_agent_that_ended_with_the_last_stop(world):
    world.use_stand_in()
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        await world.turn("NOISE 1500000")
        await world.stop()
    await world.until(lambda: not world.processes())
    asked = await world.say("MARK ran yes")
    await world.start()
    assert (await world.final(asked)).text.startswith("done")


async def test_a_turn_that_met_a_full_disk_outlives_the_daemon_once_there_is_room(world):
    world.use_stand_in()
    with Manager(world) as manager:
        await world.start(prefix=manager.prefix)
        asked = await world.say(f"begun\nSLEEP 4\n{GATE}\nSLEEP 8")
        await world.sees("begun")
        journal, pid = run_with(world, "begun") / "journal", world.daemon.pid
        await asyncio.sleep(2)
        room = journal.stat().st_size + 10, resource.RLIM_INFINITY
        unlimited = resource.prlimit(pid, resource.RLIMIT_FSIZE, room)
        await world.until(lambda: not journal.exists())
        resource.prlimit(pid, resource.RLIMIT_FSIZE, unlimited)
        await world.until(journal.exists)
        await world.kill()
        await world.start(prefix=manager.prefix)
        assert (await world.final(asked)).text.startswith("done")
