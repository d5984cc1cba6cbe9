"""Which branch names are accepted."""

import re

from longrein.api.errors import UserError
from longrein.api.text import shorten

# The rules of git-check-ref-format(1), and two of our own at the end.
_FAULTS = (
    (r"\A\Z", "it is empty"),
    (r"\A[/-]", "it starts with / or -"),
    (r"\.\.", "it contains .."),
    (r"[\x00-\x20\x7f~^:?*\[\\]", "it contains a space or one of ~ ^ : ? * [ \\"),
    (r"//|/\Z|\.\Z", "it contains // or ends with / or ."),
    (r"(\A|/)\.|\.lock(\Z|/)", "a part of it starts with . or ends with .lock"),
    (r"@\{|\A(@|HEAD)\Z", "git reserves it"),
    (r"\Arefs/", "it starts with refs/"),
    (r"\A.{201}", "it is longer than 200 characters"),
)


def check_branch(name: str) -> None:
    for pattern, reason in _FAULTS:
        if re.search(pattern, name):
            raise UserError(
                f"@{shorten(name, 60)} cannot be a branch: {reason}.",
                hint="Use a name such as @fix/login.",
            )
