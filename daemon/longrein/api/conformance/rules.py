"""What the checks share."""

import re


def require(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def require_id(name: str) -> None:
    rule = f"An id is up to 32 lower-case letters, digits and _, unlike {name!r}."
    require(re.fullmatch(r"[a-z0-9_]{1,32}", name), rule)
