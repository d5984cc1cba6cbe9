"""What OpenCode keeps on disk. Its conversations share one database, so none is copied."""

from functools import partial

from longrein.api.state import Login, SettingsFile, State
from longrein.engines.settings_state import without_secrets

_FOLDERS = ("agent", "command", "skill", "plugin", "tool", "theme")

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
    settings=tuple(
        SettingsFile(f".config/opencode/{name}", partial(without_secrets, mcp="mcp"))
        for name in ("opencode.json", "opencode.jsonc")
    ),
    terminal_args=lambda token: ("--session", token) if token else (),
)
