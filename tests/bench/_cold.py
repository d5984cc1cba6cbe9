"""The bare CLIs' own times, which no bridge can go below. These block: call them in a thread."""

import tempfile
import time
from pathlib import Path

from longrein.api.events import Text
from rig.engines import Direct


def cold_start(world, engine):
    """Seconds from launching the CLI to its first text."""
    return bare_times(world, engine, follow_ups=0)[0]


def bare_times(world, engine, follow_ups):
    """Seconds to its first text: from launch, and then for each follow-up in the same process.

    An earlier launch, which creates the CLI's files, is not counted.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        for turns in (1, 1 + follow_ups):
            began, times = time.monotonic(), []
            with Direct(engine, Path(root), world.api.url) as cli:
                for _ in range(turns):
                    cli.prompt("SAY bare")
                    cli.until(Text)
                    times.append(time.monotonic() - began)
                    cli.until()
                    began = time.monotonic()
    return times
