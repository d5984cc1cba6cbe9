import asyncio
import pkgutil
import sys
from importlib import import_module

from rig.network import isolate

isolate()

from bench import __path__  # noqa: E402
from bench._bench import Bench  # noqa: E402

known = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(known)}")
for name in sys.argv[1:] or known:
    module = import_module(f"bench.{name}")
    print(f"\n## {name}: {module.__doc__.splitlines()[0]}", flush=True)
    asyncio.run(module.measure(Bench()))
