"""Running an engine's own command on the person's terminal."""

import os
import subprocess
import tempfile
from collections.abc import Sequence


def run_apart(argv: Sequence[str]) -> int:
    """Run it with an empty home folder, so that it cannot touch the terminal's own login."""
    with tempfile.TemporaryDirectory() as home:
        kept = ("PATH", "TERM", "LANG", "DISPLAY", "BROWSER", "HTTPS_PROXY")
        env = {name: os.environ[name] for name in kept if name in os.environ} | {"HOME": home}
        return subprocess.run(argv, env=env, cwd=home, check=False).returncode
