"""Failures that somebody can act on."""

from collections.abc import Iterator


class UserError(Exception):
    """A failure that the person reading it can put right."""

    def __init__(self, message: str, *, hint: str) -> None:
        super().__init__(message)
        self.hint = hint


class SetupError(UserError):
    """A fault in the config or the credentials, which starting again would not mend."""


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The errors inside whatever a task group raised."""
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error
