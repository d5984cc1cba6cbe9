"""The `[sandbox]` table, which `[projects.NAME.sandbox]` overrides key by key."""

from typing import Literal

from msgspec import Struct


class Sandbox(Struct, frozen=True, kw_only=True):
    backend: Literal["auto", "systemd", "bwrap"] = "auto"
    network: Literal["allowlist", "host"] = "allowlist"
    allow_hosts: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    memory_max: str = "8G"
