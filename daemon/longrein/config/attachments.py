"""The `[files]` and `[voice]` tables."""

from msgspec import Struct


class Files(Struct, frozen=True, kw_only=True):
    uploads_dir: str = "incoming"


class Voice(Struct, frozen=True, kw_only=True):
    model: str = "base"
