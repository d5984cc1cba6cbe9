"""Claude Code's permission requests as asks, and their answers as its decisions."""

from longrein.api.events import Approval, Option, Question, Questions
from longrein.api.inputs import Answer
from longrein.engines import tools
from longrein.engines.turns import DISCARDED
from longrein.engines.wire import Json, get, rows, text

_BACK_TO_WORK = {"type": "setMode", "mode": "default", "destination": "session"}


def approval(number: str, name: str, arguments: Json) -> Approval:
    if name == "Bash":
        return tools.command_approval(number, text(arguments, "command"))
    if name in ("Edit", "Write"):
        path, new = text(arguments, "file_path"), text(arguments, "new_string", "content")
        patch = tools.diff(path, text(arguments, "old_string"), new)
        everywhere = "\n(at every occurrence)" * get(arguments, "replace_all", False)
        return tools.change_approval(number, [path], patch + everywhere)
    return tools.tool_approval(number, name, arguments)


def questions(number: str, arguments: Json) -> Questions:
    asked = (
        Question(
            text(row, "question"),
            tuple(Option(text(o, "label"), text(o, "description")) for o in rows(row, "options")),
            get(row, "multiSelect", False),
        )
        for row in rows(arguments, "questions")
    )
    return Questions(number, tuple(asked))


def decision(name: str, arguments: Json, answer: Answer) -> Json:
    if not answer.allow:
        if name == "ExitPlanMode" and not answer.text:
            return {"behavior": "deny", "message": DISCARDED, "interrupt": True}
        return {"behavior": "deny", "message": answer.text or "The user refused this."}
    allowed: Json = {"behavior": "allow", "updatedInput": arguments}
    if name == "AskUserQuestion":
        pairs = zip(rows(arguments, "questions"), answer.choices, strict=False)
        answers = {text(row, "question"): ", ".join(chosen) for row, chosen in pairs}
        allowed["updatedInput"] = arguments | {"answers": answers}
    elif name == "ExitPlanMode":
        allowed["updatedPermissions"] = [_BACK_TO_WORK]
    return allowed
