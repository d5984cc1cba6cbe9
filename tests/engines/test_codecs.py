"""Each codec on a transcript of its real CLI, and on whatever can be made of that transcript."""

import json
import re
from functools import cache
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longrein.api.conformance import Transcript, check_engine, check_transcript, replay
from longrein.api.conformance.engine import check_order
from longrein.api.engine import Setup
from longrein.api.events import Action, Ask, Completed, Event, Steered, Text
from longrein.api.inputs import Answer, Input, Interrupt, Prompt, Steer, StopTask
from rig.engines import IDS, load

each_engine = pytest.mark.parametrize("name", IDS)
VALUES = st.sampled_from(
    [None, True, -1, 0.5, 10**400, "", "novel", "'", [], [None, 1, "x"], [{}], {}, {"novel": []}]
)


@cache
def recorded(name):
    setup, *steps = (Path(__file__).parent / f"transcripts/{name}.jsonl").read_bytes().splitlines()
    decoded = (msgspec.json.decode(step, type=Input | str) for step in steps)
    return Transcript(msgspec.json.decode(setup, type=Setup), tuple(decoded))


def events_of(name, steps):
    events, written = replay(load(name), Transcript(recorded(name).setup, tuple(steps)))
    check_order(events)
    assert all(isinstance(json.loads(line), dict) and line.count(b"\n") == 1 for line in written)
    for event in events:  # Structs do not check the types of their fields.
        msgspec.json.decode(msgspec.json.encode(event), type=type(event))
        assert isinstance(event, Event)
    return events


def places(value):
    """Every (container, key) in a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield value, key
        yield from places(value[key])


@each_engine
def test_it_conforms(name):
    engine = load(name)
    check_engine(engine)
    events = check_transcript(engine, recorded(name))
    actions = {e.id: e for e in events if isinstance(e, Action)}.values()
    assert {"file_change", "command"} <= {action.kind for action in actions}
    said = "".join(event.text for event in events if isinstance(event, Text))
    steered = "steer" in engine.abilities
    assert [e.ok for e in events if isinstance(e, Steered)] == [steered]
    assert said.count("steered") == steered
    assert said.count("The plan was discarded.") == ("plan" in engine.abilities)
    first, *_, failed, refused = (event for event in events if isinstance(event, Completed))
    assert first.ok and first.usage.input_tokens >= 1000 and 0 < first.usage.context < 0.01
    assert bool(first.mark) == ("fork" in engine.abilities)
    assert (failed.ok, failed.cause, refused.cause) == (False, None, "login")
    assert "no such thing" in failed.error and "{" not in failed.error


@each_engine
@settings(max_examples=60)
@given(random=st.randoms(use_true_random=True), value=VALUES)
def test_no_change_to_the_fields_of_a_line_breaks_it(name, random, value):
    def changed(step):
        if not isinstance(step, str) or random.random() > 0.1:
            return step
        container, key = random.choice(list(places(message := json.loads(step))))
        container[key] = value
        return json.dumps(message)

    events_of(name, map(changed, recorded(name).steps))


@each_engine
@settings(max_examples=60)
@given(random=st.randoms(use_true_random=True), junk=st.text())
def test_lines_may_be_lost_cut_or_mixed_with_junk(name, random, junk):
    def spoilt(step):
        if isinstance(step, str) and random.random() < 0.05:
            return random.choice((junk, step[: random.randrange(len(step))]))
        return step

    events_of(name, map(spoilt, recorded(name).steps))


@each_engine
@settings(max_examples=60)
@given(random=st.randoms(use_true_random=True))
def test_inputs_may_come_at_any_time_and_a_steer_has_one_outcome_at_most(name, random):
    steps = list(recorded(name).steps)
    asks = [event.id for event in events_of(name, steps) if isinstance(event, Ask)]
    for number in range(5):
        stale = Answer(random.choice(asks), random.random() < 0.5, random.choice(("", "why")))
        given = random.choice((Steer(f"s{number}", "more"), Interrupt(), StopTask("t"), stale))
        steps.insert(random.randrange(len(steps)), given)
    outcomes = [event.id for event in events_of(name, steps) if isinstance(event, Steered)]
    assert len(outcomes) == len(set(outcomes))


@each_engine
@given(text=st.text(min_size=1).filter(lambda text: text[0] != "/"))
def test_any_prompt_reaches_the_agent_whole(name, text):
    first, *rest = recorded(name).steps
    handshake = [step for step in rest[:12] if isinstance(step, str)]
    transcript = Transcript(recorded(name).setup, (Prompt(first.id, text), *handshake))
    sent = [json.loads(line) for line in replay(load(name), transcript)[1]]
    assert any(container[key] == text for container, key in places(sent))


@pytest.mark.parametrize(
    ("line", "token"),
    [
        ("claude --resume 3f2a-77", "3f2a-77"),
        ("CLAUDE -r 3F2a-77", "3F2a-77"),
        ("codex resume 3f2a-77", "3f2a-77"),
        ("codex resume --last", None),
        ("opencode --session ses_1aB", "ses_1aB"),
        ("opencode -s ses_1aB", "ses_1aB"),
        ("opencode run --session ses_1aB", "ses_1aB"),
        ("opencode run -s ses_1aB", "ses_1aB"),
        ("gemini --resume 3f2a-77", "3f2a-77"),
        ("gemini -r 3f2a-77", "3f2a-77"),
        ("pi --session 3f2a-77", "3f2a-77"),
        ("pi --session /home/me/a.jsonl", "/home/me/a.jsonl"),
        ('pi --session "/home/me/my work/a.jsonl"', "/home/me/my work/a.jsonl"),
        ("pi is about 3.14", None),
    ],
)
def test_resume_lines(line, token):
    engine = load(line.split()[0].lower())
    assert engine.parse_resume(line) == token
    assert not token or engine.parse_resume(engine.resume_line(token)) == token


def test_the_manual_has_each_engines_abilities():
    manual = (Path(__file__).parents[2] / "docs/engines.md").read_text()
    rows = {
        found[1]: found[2].split(" | ")
        for found in re.finditer(r"^\| [^|]*`(\w+)`[^|]* \| (.*) \|$", manual, re.MULTILINE)
    }
    for column, engine in enumerate(map(load, IDS)):
        able = {name for name, cells in rows.items() if cells[column:][:1] == ["yes"]}
        assert able == engine.abilities, engine.id
        levels = ", ".join(engine.reasoning_levels) or "none"
        assert f"`{engine.install}`" in manual and f"| {engine.title} | {levels} |" in manual
