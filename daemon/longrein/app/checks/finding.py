"""One line of the doctor's report."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    subject: str
    text: str
    remedy: str = ""


def ok(subject: str, text: str) -> Finding:
    return Finding("ok", subject, text)


def warning(subject: str, text: object, remedy: str) -> Finding:
    return Finding("warning", subject, str(text), remedy)


def error(subject: str, text: object, remedy: str) -> Finding:
    return Finding("error", subject, str(text), remedy)
