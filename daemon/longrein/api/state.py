"""What an engine keeps on disk and how it logs in."""

from msgspec import Struct


class State(Struct, frozen=True, kw_only=True):
    key_variable: str | None = None  # takes an API key
    token_variable: str | None = None  # takes the token that `login_args` prints
    login_args: tuple[str, ...] = ()
    url_variable: str | None = None  # points the engine at another API
