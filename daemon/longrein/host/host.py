"""The machine, as the bridge uses it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from longrein.api.engine import Engine, Launch
from longrein.api.errors import UserError
from longrein.api.jobs import Result
from longrein.config.engine import EngineSettings
from longrein.config.paths import Paths
from longrein.config.schema import Project
from longrein.host.homes import Homes
from longrein.host.programs import find_program
from longrein.host.run import Run, Watcher
from longrein.host.sandbox import Sandboxes, read_only
from longrein.host.spawn import Job, Spawner
from longrein.host.views import Views
from longrein.host.worktrees import Worktree, Worktrees


class Host:
    def __init__(self, paths: Paths, on_egress: Callable[[str], None] = lambda _: None) -> None:
        self.paths = paths
        self.spawner = Spawner(paths.state / "runs")
        self.sandboxes = Sandboxes(paths)
        self.homes = Homes(paths)
        self.worktrees = Worktrees(self.spawner, self.sandboxes)
        self.views = Views(paths, self.spawner, self.sandboxes)
        self._on_egress = on_egress

    @property
    def detachable(self) -> bool:
        """Whether runs go on while the daemon restarts."""
        return False

    async def check(self) -> None:
        """Refuse, with the remedy, where no sandbox can be made."""
        result = await self.spawner.call(Job(["/bin/true"], self.sandboxes.options([], "/tmp")))
        if result.status:
            raise UserError(
                f"The sandbox cannot start, and no agent runs without one: {result.complaint}",
                hint="It needs bubblewrap 0.8 and unprivileged user namespaces:"
                " `longrein doctor` says what to change.",
            )

    def describe(self, project: Project) -> list[str]:
        return ["sandbox: bwrap, with the host's network"]

    async def start_agent(
        self,
        worktree: Worktree,
        engine: Engine,
        settings: EngineSettings,
        launch: Launch,
        watcher: Watcher,
    ) -> Run:
        program = find_program(engine, settings)
        env = launch.env | self.homes.login(engine) | worktree.project.env | settings.env
        options = await self._options(worktree, engine, program.needs, env, network=True)
        argv = [str(program.path), *launch.args, *settings.args]
        return await self.spawner.start(Job(argv, options), watcher)

    async def start(self, worktree: Worktree, argv: Sequence[str], watcher: Watcher) -> Run:
        """A command that can do what the agent can. Its errors are part of its output."""
        options = await self._options(worktree, None, (), worktree.project.env, network=True)
        job = Job(["/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *argv], options)
        return await self.spawner.start(job, watcher)

    async def call(
        self, worktree: Worktree, argv: Sequence[str], *, stdin: bytes = b"", timeout_s: float = 120
    ) -> Result:
        """A short command with the agent's mounts and no network."""
        options = await self._options(worktree, None, (), worktree.project.env, network=False)
        return await self.spawner.call(Job(argv, options), stdin=stdin, timeout_s=timeout_s)

    async def _options(
        self,
        worktree: Worktree,
        engine: Engine | None,
        needs: Sequence[Path],
        env: dict[str, str],
        *,
        network: bool,
    ) -> list[str]:
        extra = [Path(path).expanduser() for path in worktree.project.sandbox.read_only]
        mounts = self.homes.mounts(worktree.project, engine) + self.sandboxes.toolchains()
        mounts += read_only([*needs, *extra]) + await self.views.mounts(worktree)
        return self.sandboxes.options(mounts, worktree.path, env, network=network)
