"""The parser of directives and resume lines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrein.api.errors import UserError
from longrein.core.directives import (
    Directives,
    Names,
    is_for_another_bot,
    mentions,
    parse,
    take_resume,
)
from longrein.plugins.registry import Plugins

NAMES = Names({"codex", "claude"}, {"web", "my-app"}, "MyBot", lambda _, word: word == "src/app.py")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/codex /web @feat/X fix it", Directives("fix it", "codex", "web", "feat/X")),
        ("@feat/x /WEB /Codex@mybot fix", Directives("fix", "codex", "web", "feat/x")),
        ("@mybot /codex hi", Directives("hi", "codex")),
        ("@MyBot, hi", Directives("hi")),
        ("\n\n  /my-app go\n@x /codex", Directives("go\n@x /codex", project="my-app")),
        ("/web\n@x go", Directives("@x go", project="web")),
        ("/web\n    indented", Directives("    indented", project="web")),
        ("/web /web go", Directives("go", project="web")),
        ("/web /nope @x go", Directives("/nope @x go", project="web")),
        ("/web", Directives("", project="web")),
    ],
)
def test_leading_tokens_are_directives(text, expected):
    assert parse(text, NAMES) == expected


@pytest.mark.parametrize(
    "text",
    ["/nope go", "fix /web", "@ x", "@src/app.py explain", "/var/log/app.log is empty, why?"],
)
def test_all_of_it_is_prompt(text):
    assert parse(text, NAMES) == Directives(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("/codex /claude go", "more than one engine"),
        ("/web /my-app go", "more than one project"),
        ("@a @b go", "more than one branch"),
        ("/wbe @x go", "No project is named wbe"),
    ],
)
def test_refusals_name_the_cause(text, said):
    with pytest.raises(UserError, match=said):
        parse(text, NAMES)


@given(
    engine=st.sampled_from([None, "codex", "claude"]),
    project=st.sampled_from([None, "web", "my-app"]),
    branch=st.none() | st.from_regex(r"[A-Za-z]{1,4}(/[a-z-]{1,4})?", fullmatch=True),
    prompt=st.text().map(str.strip).filter(lambda text: text[:1] not in "/@"),
    gap=st.sampled_from([" ", "  ", "\t", "\u00a0"]),
    order=st.randoms(),
)
def test_directives_come_back_in_any_order(engine, project, branch, prompt, gap, order):
    tokens = str(expected := Directives(prompt, engine, project, branch)).split()
    order.shuffle(tokens)
    assert parse(gap.join([*tokens, prompt]), NAMES) == expected


@given(
    st.lists(st.sampled_from(["/web", "/codex", "@x", "@mybot", " ", "\n"]) | st.text(max_size=3))
)
def test_the_prompt_is_always_the_end_of_the_text_and_only_directives_go(words):
    text = "".join(words)
    try:
        prompt = parse(text, NAMES).prompt
    except UserError:
        return
    assert text.rstrip().endswith(prompt)
    assert all(word[0] in "/@" for word in text.rstrip().removesuffix(prompt).split())


ID = "3f2a6c1e-0b7d-4a39-9c55-1d2e3f4a5b6c"


@pytest.mark.parametrize(
    ("text", "rest", "found"),
    [
        (f"claude --resume {ID}\ngo", "go", ("claude", ID)),
        (f"go\n`Claude -r {ID}`", "go", ("claude", ID)),
        (f"claude -r {ID[::-1]}\nclaude -r {ID}", "", ("claude", ID)),
        (f"why does claude --resume {ID} fail", None, None),
        ("claude is slow", None, None),
    ],
)
def test_resume_lines(text, rest, found):
    claude = Plugins(()).engines["claude"]

    def read(program, line):
        return (token := program == "claude" and claude.parse_resume(line)) and (program, token)

    assert take_resume(text, read) == (text if rest is None else rest, found)


def test_whom_a_message_addresses():
    assert is_for_another_bot("/status@otherbot", "mybot")
    assert not is_for_another_bot("/status@MyBot", "mybot")
    assert mentions("what now, @MyBot?", "mybot") and mentions("/review@mybot", "mybot")
    assert not mentions("@mybot2, or me@mybot.org", "mybot")
