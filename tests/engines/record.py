"""Records `transcripts/` from the real CLIs: `PYTHONPATH=tests python tests/engines/record.py`."""

import json
import tempfile
import uuid
from pathlib import Path

import msgspec

from longrein.api.events import Action, Approval, Plan, Questions, Text
from longrein.api.inputs import Answer, Interrupt, Steer
from rig.engines import IDS, Direct, ask_a_question, load, propose, write_file
from rig.model_api import ModelApi, Shell
from rig.network import isolate
from rig.world import ENGINES

UNUSED = ("commands", "availableCommands", "agents", "models", "messages", "entries", "sections")


def converse(name, cli, api):
    abilities = cli.engine.abilities
    api.script(write_file(name, cli.cwd / "new.txt", "fresh"), Shell("touch x; seq 2; exit 3"))
    cli.prompt("SAY unused")
    for allow in (True, False) if "approvals" in abilities else ():
        cli.tell(Answer(cli.until(Approval).id, allow, "" if allow else "SAY not that"))
    cli.until()
    cli.prompt("STREAM 3 2")
    cli.until(Text)
    cli.tell(Steer(str(uuid.uuid4()), "SAY steered"))
    cli.until()
    cli.prompt("RUN sleep 60")
    cli.until(Action)
    cli.tell(Interrupt())
    cli.until()
    if "questions" in abilities:
        text, mode = ask_a_question(name, api)
        cli.prompt(text, mode=mode)
        cli.tell(Answer(cli.until(Questions).id, True, choices=(("Blue",),)))
        cli.until()
    for allow in (True, False) if "plan" in abilities else ():
        api.script(*propose(name, "The plan"))
        cli.prompt("plan it", mode="plan")
        cli.tell(Answer(cli.until(Plan).id, allow))
        cli.until()
    if "compact" in abilities:
        cli.turn("", mode="compact")
    cli.turn("FAIL 400 no such thing")
    cli.turn("FAIL 401 invalid x-api-key")


def abridged(value):
    """Without the CLI's long prompts and its lists of commands and models."""
    if isinstance(value, dict):
        return {key: abridged(inner) for key, inner in value.items() if key not in UNUSED}
    if isinstance(value, list):
        return [abridged(inner) for inner in value[:4]]
    return value[:120] if isinstance(value, str) else value


def record(name, root):
    approvals = "approvals" in load(name).abilities
    with ModelApi() as api, Direct(name, root, api.url, approvals=approvals) as cli:
        converse(name, cli, api)
    steps = (
        json.dumps(abridged(json.loads(step)), separators=(",", ":"))
        if isinstance(step, str)
        else step
        for step in cli.transcript.steps
    )
    lines = b"\n".join(map(msgspec.json.encode, (cli.setup, *steps))).decode()
    lines = lines.replace(str(root), "/rig").replace(str(ENGINES), "/engines")
    Path(__file__).with_name("transcripts").joinpath(f"{name}.jsonl").write_text(lines + "\n")


if __name__ == "__main__":
    isolate()
    for name in IDS:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
            record(name, Path(root))
