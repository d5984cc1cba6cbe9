"""What Gemini CLI keeps on disk. A registry of its own names its folders, so none is copied."""

from longrein.api.state import Adapted, Login, Needs, SettingsFile, State
from longrein.engines.settings_state import with_value, without_secrets

_METHOD = ("security", "auth", "selectedType")
_FOLDERS = ("commands", "skills", "agents", "policies", "hooks", "extensions")


def _settings(needs: Needs) -> Adapted:
    adapted = without_secrets(needs, drop=("tools.sandbox", "tools.allowed"), mcp="mcpServers")
    method = "gemini-api-key"
    if needs.env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        method = "vertex-ai"
    elif needs.logged_in and "GEMINI_API_KEY" not in needs.env:
        method = "oauth-personal"
    # It has no flag for this, and each run would ask the person about the statistics host.
    document = with_value(adapted.document, "privacy", "usageStatisticsEnabled", value=False)
    return Adapted(with_value(document, *_METHOD, value=method), adapted.left_out)


STATE = State(
    key_variable="GEMINI_API_KEY",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    login=Login(
        args=("--skip-trust",),
        env={"NO_BROWSER": "true"},
        files={".gemini/settings.json": with_value({}, *_METHOD, value="oauth-personal")},
        advice="Gemini CLI will open. Follow its link, paste the code, then type /quit.",
        file=".gemini/oauth_creds.json",
    ),
    personal=(".gemini/*.md", *(f".gemini/{name}" for name in _FOLDERS), ".agents/skills"),
    settings=(SettingsFile(".gemini/settings.json", _settings),),
    terminal_args=lambda token: ("--skip-trust", *(("--resume", token) if token else ())),
)
