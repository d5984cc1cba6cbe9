"""Reading and editing the config file."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from longrein.api.errors import SetupError
from longrein.config.edit import update
from longrein.config.load import load

GOOD = """\
# mine
max_turns = 2

[projects.web]
path = "web"
copy = [
  "path",   # chat_id = 1
]

[projects.Shop]  # the big one
path = "~/shop"

[telegram]
bot_token = "1:secret"
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    path = tmp_path / "config.toml"
    path.touch(mode=0o600)
    path.write_text(GOOD)
    return path


@pytest.mark.parametrize(
    ("old", "new", "problem", "hint"),
    [
        ("max_turns", "max_truns", "line 2: unknown key max_truns.", "Did you mean max_turns?"),
        ("= 2", "= 0", "line 2: max_turns has a wrong value: Expected `int` >= 1", "whole number"),
        ("= 2", "= true", "line 2: max_turns has a wrong value", "whole number"),
        ('"~/shop"', "7", "line 11: projects.Shop.path has a wrong value", "text in quotes"),
        ('"~/shop"', '" "', "line 11: projects.Shop.path is no path", "folder"),
        ('path = "~/shop"', "", "line 10: projects.Shop.path is missing", "[projects.Shop]"),
        ('"path", ', "3,", "line 6: projects.web.copy has a wrong value", "a list in [ ]"),
        ('shop"', 'shop"\napprovals = "no"', "line 12: projects.Shop.approvals", '"always"'),
        ('shop"', 'shop"\nenv = {A = "", B = 1}', "line 12: projects.Shop.env.B", "quotes"),
        ('shop"', 'shop"\nsandbox.netwrk = 1', "line 12: unknown key projects.Shop.s", "network?"),
        ('secret"', 'secret"\nstall_s = 1', "line 15: unknown key telegram.stall_s", "the top"),
        ("# mine", "api_id = 1", "line 1: unknown key api_id", "under [telegram]"),
        ('secret"', 'secret"\nallowed_users = 42', "line 15: telegram.allowed_users", "a list"),
        ('"1:secret"', "1:secret", "line 14: this is not valid TOML", 'key = "text"'),
        ('"1:secret"', "“1:secret”", "line 14: this is not valid TOML", "U+201C"),
        ('"1:secret"', '["1:secret"', "line 14: this is not valid TOML", "key ="),
        ("Shop]", "WEB]", "line 10: 'WEB' cannot name a project", "each name once"),
        ("Shop]", '"my shop"]', "line 10: 'my shop' cannot name a project", "letters"),
        ("# mine", 'default_project = "x"', "line 1: default_project is x", "remove"),
        ("# mine", 'plugins.enabled = "x"', "line 1: plugins.enabled", "a list"),
        ("# mine", "```toml", "line 1: this is not valid TOML", "Remove the ```"),
        ('shop"', 'shop"\ncheck = "a\xa0b"', "line 12: projects.Shop.check has a no-br", "Retype"),
        ("# mine", "sandbox = 3", "line 1: sandbox has a wrong value", "a table"),
        ("# mine", "sandbox.backend = 'none'", "line 1: only a project", "[projects.NAME.sandbox]"),
        ("\npath", "\nchat_id = -5\npath", "line 12: Shop has the same chat_id as web", "one"),
    ],
)
def test_a_fault_names_its_line_and_key_but_no_secret(file, old, new, problem, hint):
    file.write_text(GOOD.replace(old, new))
    with pytest.raises(SetupError) as caught:
        load(file)
    assert str(caught.value).startswith(f"{file}, {problem}")
    assert hint in caught.value.hint
    assert "secret" not in str(caught.value) + caught.value.hint


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + GOOD,
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "\r"),
        GOOD.replace("= 2", '= "2"').replace('secret"', 'secret "').rstrip(),
    ],
)
def test_a_file_as_people_save_it_reads_and_edits_like_a_clean_one(file, saved):
    clean = load(file)
    assert clean.projects["shop"].path == str(file.parent / "home/shop")
    assert clean.projects["web"].path == str(file.parent / "web")
    file.write_bytes(saved.encode())
    assert load(file) == clean
    update(file, {("telegram", "api_id"): 5})
    assert (load(file).telegram.api_id, load(file).projects) == (5, clean.projects)


def test_a_systemd_credential_stands_in_for_an_absent_token(file, tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "bot_token").write_text("2:other\n")
    assert load(file).telegram.bot_token == "1:secret"
    update(file, {("telegram", "bot_token"): None})
    assert load(file).telegram.bot_token == "2:other"
    update(file, {("max_turns",): 3})
    assert "2:other" not in file.read_text()


@pytest.mark.parametrize(
    ("text", "before", "after"), [(GOOD, 0o644, 0o600), ("", 0o644, 0o644), ("", 0o666, 0o600)]
)
def test_other_users_can_neither_read_a_secret_nor_edit(file, caplog, text, before, after):
    file.write_text(text)
    file.chmod(before)
    load(file)
    assert file.stat().st_mode & 0o777 == after
    assert ("Its mode is now 0600" in caplog.text) == (before != after)


def test_an_edit_changes_one_line_and_follows_a_symlink(file):
    (link := file.with_name("link.toml")).symlink_to(file)
    update(link, {("projects", "shop", "path"): "/shop"})
    assert link.is_symlink() and file.read_text() == GOOD.replace("~/shop", "/shop")


@pytest.mark.parametrize(
    "text",
    [
        'projects.a.path = "a"\nmax_turns = 1\n',
        'projects = { a = { path = "a" } }\n',
        '[projects]\na.path = "a"\n',
        '[projects.a]\npath = "a"\n[log]\n[projects.a.env]\nY = "y"\n[projects.c]\npath = "c"',
    ],
)
def test_an_edit_lands_in_the_right_table_in_any_layout(file, text):
    file.write_text(text)
    update(
        file,
        {
            ("projects", "a", "env", "X"): "x",
            ("projects", "a", "check"): "make",
            ("projects", "b", "path"): "b",
            ("default_project",): "b",
        },
    )
    expected = tomllib.loads(text) | {"default_project": "b"}
    expected["projects"]["a"].setdefault("env", {})["X"] = "x"
    expected["projects"]["a"]["check"] = "make"
    expected["projects"]["b"] = {"path": "b"}
    assert tomllib.loads(file.read_text()) == expected


def test_edits_at_once_are_all_kept(file):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: update(file, {("projects", f"p{n}", "path"): "x"}), range(16)))
    assert len(load(file).projects) == 18
    assert [path.name for path in file.parent.iterdir()] == ["config.toml"]
