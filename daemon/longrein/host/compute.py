"""The daemon's own Python, in a sandbox that holds nothing else."""

import os
import sys

from longrein.api.jobs import Result
from longrein.host.host import Host
from longrein.host.sandbox import read_only
from longrein.host.spawn import Job


async def compute(host: Host, module: str, stdin: bytes, timeout_s: float) -> Result:
    libraries = [os.path.realpath(path) for path in sys.path if path and path != os.getcwd()]
    mounts = read_only([os.path.realpath(sys.base_prefix), *libraries])
    options = host.sandboxes.options(mounts, "/tmp", {"PYTHONPATH": os.pathsep.join(libraries)})
    argv = [os.path.realpath(sys.executable), "-S", "-m", module]
    return await host.spawner.call(Job(argv, options), stdin=stdin, timeout_s=timeout_s)
