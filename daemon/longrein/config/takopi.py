"""A takopi config as longrein's keys."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from longrein.config.faults import faults
from longrein.config.keys import Keys, dotted, flatten, nest
from longrein.config.load import ALIAS
from longrein.config.schema import Config

_BOT = "transports.telegram."
_RENAMED = {
    "default_engine": "default_engine",
    "default_project": "default_project",
    _BOT + "bot_token": "telegram.bot_token",
    _BOT + "allowed_user_ids": "telegram.allowed_users",
    _BOT + "show_resume_line": "telegram.show_resume_line",
    _BOT + "files.uploads_dir": "files.uploads_dir",
    _BOT + "files.allowed_user_ids": "files.allowed_users",
    _BOT + "files.deny_globs": "files.deny_globs",
    "claude.model": "engines.claude.model",
    "opencode.model": "engines.opencode.model",
    "pi.model": "engines.pi.model",
    "pi.extra_args": "engines.pi.args",
}
_VOICE = {
    _BOT + "voice_transcription_model": "voice.model",
    _BOT + "voice_transcription_base_url": "voice.url",
    _BOT + "voice_transcription_api_key": "voice.api_key",
}
_VOICE_DEFAULTS = {"model": "gpt-4o-mini-transcribe", "url": "https://api.openai.com/v1"}
_PROJECT_KEYS = ("path", "worktrees_dir", "worktree_base", "default_engine", "chat_id")
_WHY_NOT = {
    "transport$": "the transport is Telegram",
    "watch_config": "the config is always reloaded",
    _BOT + "chat_id": "allowed users are heard in any chat",
    _BOT + "session_mode": "a message always continues the chat's conversation",
    _BOT + "message_overflow": "long answers are always split",
    _BOT + "(forward_coalesce|media_group)": "forwards and albums are always joined",
    _BOT + "voice_max": "the limit is 10 MiB",
    _BOT + "voice_": "voice notes are transcribed locally",
    _BOT + "topics": "topics need no setting",
    _BOT + "files.enabled": "/file is always on; files.allowed_users narrows it",
    _BOT + "files.auto_put": "an upload goes to the agent with its caption",
    "plugins": "takopi's plugins do not run in longrein",
    "claude.(allowed_tools|dangerously)": 'every tool runs, in a sandbox; see approvals = "always"',
    "claude.use_api_billing": "choose with `longrein login claude [--api-key]`",
    "pi.provider": 'write engines.pi.model as "provider/model"',
    "codex": "put what `codex app-server` takes in engines.codex.args",
}


@dataclass(slots=True)
class Imported:
    values: dict[Keys, Any] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # why, by takopi's key
    renamed: dict[str, str] = field(default_factory=dict)  # projects whose name is taken here


def translate(
    data: Mapping[str, Any], folder: Path, *, engines: Collection[str], commands: Collection[str]
) -> Imported:
    """`folder` holds the takopi file."""
    found, old = Imported(), {dotted(keys): value for keys, value in flatten(data)}
    for key in old.keys() & {"bot_token", "chat_id"}:  # Older files have them at the top.
        old.setdefault(_BOT + key, old.pop(key))
    old.setdefault("default_engine", "codex")
    renamed = dict(_RENAMED)
    if old.get(_BOT + "voice_transcription") is True:
        del old[_BOT + "voice_transcription"]
        renamed |= _VOICE
        found.values |= {("voice", key): value for key, value in _VOICE_DEFAULTS.items()}
    if not old.get(_BOT + "allowed_user_ids") and str(old.get(_BOT + "chat_id")).isdecimal():
        old[_BOT + "allowed_user_ids"] = [old.pop(_BOT + "chat_id")]
    targets = {key: tuple(new.split(".")) for key, new in renamed.items()}
    targets |= _projects(data, old, folder, {*engines, *commands}, found)
    if "pi.provider" in old and "pi.model" in old:
        old["pi.model"] = f"{old.pop('pi.provider')}/{old['pi.model']}"
    if isinstance(args := old.get("codex.extra_args"), list) and args[::2] == ["-c"] * (
        len(args) // 2
    ):
        targets["codex.extra_args"] = ("engines", "codex", "args")
    for key, value in old.items():
        if key not in targets:
            reasons = (why for pattern, why in _WHY_NOT.items() if re.match(pattern, key))
            found.left_out.setdefault(key, next(reasons, "longrein has no such setting"))
        elif problem := _problem(targets[key], value := _tidy(targets[key], value), engines):
            found.left_out[key] = problem
        else:
            found.values[targets[key]] = value
    default = str(found.values.pop(("default_project",), "")).lower()
    if ("projects", default := found.renamed.get(default, default), "path") in found.values:
        found.values[("default_project",)] = default
    elif default:
        found.left_out["default_project"] = "there is no such project"
    return found


def _projects(
    data: Mapping[str, Any], old: dict[str, Any], folder: Path, taken: set[str], found: Imported
) -> dict[str, Keys]:
    targets: dict[str, Keys] = {}
    projects = data.get("projects")
    for name, project in projects.items() if isinstance(projects, dict) else ():
        keys = {key: dotted(("projects", name, key)) for key in _PROJECT_KEYS}
        if not isinstance(project, dict) or not isinstance(path := project.get("path"), str):
            found.left_out |= dict.fromkeys(old.keys() & keys.values(), "the project has no path")
            continue
        alias = name.lower()
        if alias in taken or not ALIAS.fullmatch(alias):
            stem = re.sub(r"[^a-z0-9_]+", "-", alias).strip("-")[:24]
            alias = found.renamed[name.lower()] = f"{stem}-project".lstrip("-")
        if not path.startswith("~"):
            old[keys["path"]] = os.path.normpath(folder / path)
        targets |= {source: ("projects", alias, key) for key, source in keys.items()}
    return targets


def _tidy(keys: Keys, value: Any) -> Any:
    """takopi takes ids as text too."""
    if isinstance(value, list):
        return [_tidy(keys, item) for item in value]
    is_id = keys[-1] in ("chat_id", "allowed_users") and re.fullmatch(r" *-?\d+ *", str(value))
    return int(value) if is_id else value


def _problem(keys: Keys, value: object, engines: Collection[str]) -> str | None:
    if keys[-1] == "default_engine" and str(value) not in engines:
        return f"longrein has no engine {value}"
    found = (fault for fault in faults(nest(keys, value), Config) if fault.keys == keys)
    return next((fault.problem for fault in found), None)
