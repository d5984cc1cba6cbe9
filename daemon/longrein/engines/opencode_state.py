"""What OpenCode keeps on disk. Its conversations share one database, so none is copied."""

from functools import partial

from longrein.api.state import Adapted, Login, Needs, SettingsFile, State
from longrein.engines.settings_state import table, without_secrets

_FOLDERS = ("agent", "command", "skill", "plugin", "tool", "theme")
ASKING = "LONGREIN_APPROVALS"
# Patterns, so that they are not merged with the person's keys for the same tools.
_ASKED = ("bash*", "edit*", "webfetch*")
_adapt = partial(without_secrets, mcp="mcp")


def _first_file(needs: Needs) -> Adapted:
    """The last rule that matches wins, so ours for approvals come before all of the person's.

    OpenCode puts the keys of the older `tools` table first, so they are listed there too.
    """
    adapted = _adapt(needs)
    if ASKING not in needs.env:
        return adapted
    theirs = adapted.document
    rules = {"*": rule} if isinstance(rule := theirs.get("permission", {}), str) else rule
    ours = {
        "tools": dict.fromkeys(_ASKED, True) | table(theirs, "tools"),
        "permission": dict.fromkeys(_ASKED, "ask") | rules,
    }
    return Adapted(theirs | ours, adapted.left_out)


STATE = State(
    key_variable="OPENCODE_API_KEY",
    login=Login(
        args=("auth", "login"),
        file=".local/share/opencode/auth.json",
        rotating=frozenset({"access", "refresh", "expires"}),
        per_provider=True,
    ),
    personal=(
        *(".config/opencode/*.md", ".agents/skills", ".claude/CLAUDE.md", ".claude/skills"),
        *(f".config/opencode/{name}{plural}" for name in _FOLDERS for plural in ("", "s")),
    ),
    settings=(
        SettingsFile(".config/opencode/config.json", _first_file),
        SettingsFile(".config/opencode/opencode.json", _adapt),
        SettingsFile(".config/opencode/opencode.jsonc", _adapt),
    ),
    terminal_args=lambda token: ("--session", token) if token else (),
)
