"""What a bridge that starts the CLI for each message cannot go below."""

import tempfile
import time
from pathlib import Path

from longrein.api.events import Text
from rig.engines import Direct


def cold_start(world, engine):
    """Seconds from launching the bare CLI to its first text. It blocks: call it in a thread.

    A first launch, which creates the CLI's files, is not counted.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        for _ in range(2):
            began = time.monotonic()
            with Direct(engine, Path(root), world.api.url) as cli:
                cli.prompt("SAY cold")
                cli.until(Text)
                seconds = time.monotonic() - began
                cli.until()
    return seconds
