"""`longrein chat`."""

import asyncio

import pexpect

from rig.world import LONGREIN, PATIENCE_S


async def test_it_works_on_the_current_folder_with_no_config_and_no_bot(world):
    world.env["PATH"] += ":" + world.config["engines"]["claude"]["command"].removesuffix("/claude")
    world.env |= world.config["engines"]["claude"]["env"]
    chat = await world.cli("chat", stdin="\ufeffRUN cat README\r\n\n@fix SAY **two**\n/status\n")
    assert chat.returncode == 0 and not chat.stderr
    first, second, status = (
        chat.stdout.index(text) for text in ("RESULT shop", "two\n\nctx: shop @fix", "idle")
    )
    assert first < second < status and "working" not in chat.stdout
    assert not world.config_file.exists() and not world.processes()
    assert "two" in (await world.cli("chat", stdin="RECALL")).stdout


async def test_it_joins_a_running_daemon_and_streams_in_a_terminal(world):
    world.use_stand_in()
    await world.start()

    def converse():
        env = world.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        with pexpect.spawn(LONGREIN, ["chat"], cwd=world.shop, env=env, timeout=PATIENCE_S) as term:
            term.expect(">")
            term.sendline("STREAM 600 60")
            term.expect("w1")
            term.sendline("!1")
            term.expect("cancelled")
            term.sendeof()
            term.expect(pexpect.EOF)
        return term.exitstatus

    assert await asyncio.to_thread(converse) == 0
    assert world.metrics()['longrein_turns_total{engine="claude",outcome="cancelled"}'] == 1
    escape = (
        r'RAW {"type":"stream_event","event":{"delta":{"type":"text_delta","text":"\u001b[2J"}}}'
    )
    assert "\ufffd[2J" in (await world.cli("chat", stdin=escape)).stdout
