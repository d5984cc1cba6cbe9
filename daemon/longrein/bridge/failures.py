"""The one place where an error becomes words for the chat."""

import structlog

from longrein.api.errors import UserError, leaves

log = structlog.get_logger()


def explain(error: Exception) -> str:
    first = next(leaves(error))
    if isinstance(first, UserError):
        return f"{first}\n{first.hint}"
    log.error("unexpected failure", exc_info=error)
    if isinstance(first, OSError) and first.strerror:
        return f"That failed on the machine: {first.strerror}. The daemon's log says more."
    return "That failed inside longrein. The daemon's log says why."
