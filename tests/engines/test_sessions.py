"""Forks, lost sessions, limits and each engine's own habits, with the real CLIs and no daemon."""

import uuid

import pytest

from longrein.api.conformance import check_transcript
from longrein.api.events import Action, Background, Plan, Questions, Started
from longrein.api.inputs import Answer, StopTask
from rig.engines import IDS, Direct, load
from rig.model_api import Error, Shell, Text, Tool


def token_of(cli):
    return next(event.token for event in cli.events if isinstance(event, Started))


@pytest.mark.parametrize("name", [name for name in IDS if "fork" in load(name).abilities])
def test_a_fork_ends_at_its_mark_and_leaves_the_original(name, tmp_path, api):
    with Direct(name, tmp_path, api.url) as cli:
        mark, last = cli.turn("first").mark, cli.turn("second").mark
    original = token_of(cli)
    for at, kept in ((mark, "first | RECALL"), (last, "first | second | RECALL")):
        with Direct(name, tmp_path, api.url, resume=original, fork_at=at) as fork:
            fork.turn("RECALL")
        assert fork.text == kept and token_of(fork) != original
        check_transcript(fork.engine, fork.transcript)


@pytest.mark.parametrize("name", IDS)
def test_a_session_that_is_gone_is_named_and_nothing_runs(name, tmp_path, api):
    token = "ses_gone" if name == "opencode" else str(uuid.uuid4())
    with Direct(name, tmp_path, api.url, resume=token) as cli:
        assert cli.turn("hello").cause == "session"
    assert not api.requests


def test_codex_opens_a_session_once_the_process_that_held_it_has_gone(tmp_path, api):
    with Direct("codex", tmp_path, api.url) as holder:
        holder.turn("first")
        with Direct("codex", tmp_path, api.url, resume=token_of(holder)) as codex:
            refused = codex.turn("too early")
            assert refused.error and not refused.ok and not refused.cause
            holder.close()
            assert codex.turn("RECALL").ok and codex.text == "first | RECALL"


def test_codex_gets_the_answer_to_a_question_that_it_did_not_wait_for(tmp_path, api):
    question = {"title": "Which colour?", "options": ["Red", "Blue"]}
    api.script(Tool("request_user_input_async", {"questions": [question]}), Text("meanwhile"))
    with Direct("codex", tmp_path, api.url, model=None) as codex:  # Only its own models have it.
        codex.prompt("paint it")
        asked = codex.until(Questions)
        assert [option.label for option in asked.questions[0].options] == ["Red", "Blue"]
        codex.tell(Answer(asked.id, allow=True, choices=(("Blue",),)))
        assert codex.until().ok
    assert api.requests[-1].user_text == "Which colour?\nBlue"


def test_codex_calls_skills_keeps_background_commands_and_says_when_a_limit_resets(tmp_path, api):
    (skill := tmp_path / "project/.agents/skills/greet/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: greet\ndescription: Greets\n---\nSAY hello from the skill\n")
    with Direct("codex", tmp_path, api.url) as codex:
        assert codex.turn("/greet").ok and codex.text == "hello from the skill"

        api.script(Tool("exec_command", {"cmd": "sleep 600", "yield_time_ms": 250}), Text("left"))
        codex.turn("start a server")
        [task] = codex.until(Background).tasks
        assert task.title == "sleep 600"
        codex.tell(StopTask(task.id))
        assert codex.until(Background).tasks == ()

        window = {"used-percent": "100", "reset-at": "4102444800", "window-minutes": "300"}
        headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
        api.script(Error(429, headers=headers, fields={"type": "usage_limit_reached"}))
        end = codex.turn("hello")
        assert (end.cause, end.resets_at) == ("limit", 4102444800)


def test_opencode_loses_no_prompt_and_no_subagent_holds_it_up(tmp_path, api):
    (command := tmp_path / "project/.opencode/command/greet.md").parent.mkdir(parents=True)
    command.write_text("SAY hello from the command\n")
    (outside := tmp_path / "outside.txt").touch()
    with Direct("opencode", tmp_path, api.url) as opencode:
        assert opencode.turn("/greet").ok and opencode.text == "hello from the command"
        assert opencode.turn("/srv/app SAY a path").ok and opencode.text == "a path"
        opencode.turn("/greet", typed=False)
        assert api.requests[-1].user_text.endswith("/greet")

        task = Tool("task", {"description": "look", "prompt": "go", "subagent_type": "general"})
        api.script(task, Tool("read", {"filePath": str(outside)}), Text("inner"), Text("outer"))
        assert opencode.turn("delegate").ok and opencode.text == "outer"
        last = [event for event in opencode.events if isinstance(event, Action)][-1]
        assert (last.kind, last.title) == ("subagent", "agent: look")


def test_gemini_offers_its_plan_file_and_takes_commands_and_limits(tmp_path, api):
    def plan(text):
        write = Tool("write_file", {"file_path": "plan.md", "content": text})
        api.script(write, Tool("exit_plan_mode", {"plan_filename": "plan.md"}))

    with Direct("gemini", tmp_path, api.url) as gemini:
        assert gemini.turn("/about").ok and "Version" in gemini.text
        plan("# Unwanted")
        gemini.prompt("plan it", mode="plan")
        gemini.tell(Answer(gemini.until(Plan).id, allow=False))
        assert gemini.until().ok and "discarded" in gemini.text

        plan("# Plan A")
        gemini.prompt("plan again", mode="plan")
        first = gemini.until(Plan)
        plan("# Plan B")
        gemini.tell(Answer(first.id, allow=False, text="use the blue one"))
        second = gemini.until(Plan)
        assert (first.text, second.text) == ("# Plan A", "# Plan B")
        assert api.requests[-1].user_text == "use the blue one"
        api.script(Shell("touch built"), Text("built it"))
        gemini.tell(Answer(second.id, allow=True))
        assert gemini.until().ok and gemini.text == "built it" and (gemini.cwd / "built").exists()

        daily = {"@type": "type.googleapis.com/google.rpc.QuotaFailure"}
        daily["violations"] = [{"quotaId": "RequestsPerDay"}]
        api.script(Error(429, fields={"details": [daily]}))
        assert gemini.turn("hello").cause == "limit"


def test_pi_expands_prompt_templates_unless_the_person_did_not_type_them(tmp_path, api):
    (template := tmp_path / "project/.pi/prompts/greet.md").parent.mkdir(parents=True)
    template.write_text("SAY hello from the template\n")
    with Direct("pi", tmp_path, api.url) as pi:
        assert pi.turn("/greet").ok and pi.text == "hello from the template"
        assert pi.turn("/greet", typed=False).ok and pi.text == "ok"
        assert pi.turn("FAIL 403 You have hit your usage limit").cause == "limit"
