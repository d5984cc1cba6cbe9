"""Checks for a plugin's own tests. Each raises `AssertionError` with the rule that was broken."""

from longrein.api.conformance.command import check_command
from longrein.api.conformance.engine import Transcript, check_engine, check_transcript, replay
from longrein.api.conformance.transport import check_transport

__all__ = [
    "Transcript",
    "check_command",
    "check_engine",
    "check_transcript",
    "check_transport",
    "replay",
]
