"""Claude Code's tool calls as lines of progress."""

import re
from typing import Any

from msgspec.structs import replace

from longrein.api.events import Action, ActionKind
from longrein.api.text import count

# By tool: its kind, the line's prefix, and the argument that completes the line.
_TOOLS: dict[str, tuple[ActionKind, str, str]] = {
    "Bash": ("command", "", "command"),
    "Read": ("tool", "read: ", "file_path"),
    "Grep": ("tool", "search: ", "pattern"),
    "Glob": ("tool", "find: ", "pattern"),
    "Skill": ("tool", "skill: ", "skill"),
    "Edit": ("file_change", "files: update ", "file_path"),
    "Write": ("file_change", "files: write ", "file_path"),
    "NotebookEdit": ("file_change", "files: update ", "notebook_path"),
    "WebSearch": ("web_search", "web: ", "query"),
    "WebFetch": ("web_search", "web: ", "url"),
    "Task": ("subagent", "agent: ", "description"),
    "Agent": ("subagent", "agent: ", "description"),
    "TodoWrite": ("note", "to-do list", ""),
}


def started(number: str, name: str, arguments: dict[str, Any]) -> Action:
    kind, prefix, argument = _TOOLS.get(name, ("tool", name, ""))
    return Action(number, kind, f"{prefix}{arguments.get(argument, '')}" or name)


def finished(action: Action, result: dict[str, Any]) -> Action:
    content = result.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", "") for part in content)
    details = []
    if status := re.match(r"Exit code (\d+)\n?", content):
        details.append(f"exit {status[1]}")
        content = content[status.end() :]
    if action.kind in ("command", "tool") and (lines := content.rstrip().count("\n")):
        details.append(count(lines + 1, "line"))
    ok = not result.get("is_error")
    return replace(action, phase="completed", ok=ok, detail=", ".join(details))
