"""Building the daemon from its parts, and running it until it is told to stop."""

import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import msgspec
import structlog

from longrein.api.errors import SetupError
from longrein.api.transport import Transport
from longrein.app.control import serve_control
from longrein.app.endpoint import serve_metrics
from longrein.app.notify import Notifier
from longrein.bridge.bridge import Bridge
from longrein.bridge.metrics import Metrics
from longrein.config.paths import Paths
from longrein.config.schema import Config, Settings
from longrein.console.transport import Console
from longrein.host.host import Host
from longrein.plugins.registry import Plugins
from longrein.store.database import open_database
from longrein.store.store import Store

log = structlog.get_logger()


@asynccontextmanager
async def open_bridge(
    paths: Paths, settings: Settings, transport: str | None
) -> AsyncIterator[Bridge]:
    """A running bridge with the console and, if one is named, another transport."""
    os.umask(0o077)
    config, metrics = settings.now, Metrics()
    plugins = Plugins(config.plugins.get("enabled", ()))
    check_names(config, plugins)
    with open_database(paths.store) as database:
        console = Console({}, paths.state)
        transports: dict[str, Transport] = {"console": console}
        if transport and transport not in transports:
            transports[transport] = _transport(transport, config, plugins, paths)
        host = Host(paths, lambda decision: metrics.egress.labels(decision).inc())
        await host.check()
        async with anyio.create_task_group() as tasks:
            bridge = Bridge(
                settings=settings,
                store=Store(database),
                host=host,
                plugins=plugins,
                metrics=metrics,
                transports=transports,
                tasks=tasks,
            )
            await bridge.start()
            await tasks.start(serve_control, bridge)
            yield bridge
            await bridge.stop()
            tasks.cancel_scope.cancel()


async def run(paths: Paths, settings: Settings) -> None:
    transport = settings.now.transport
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with open_bridge(paths, settings, transport) as bridge:
            serve_metrics(bridge.metrics, settings.now.metrics.listen)
            notifier = Notifier(bridge, transport)
            await notifier.ready()
            log.info("ready", status=notifier.status())
            for place in bridge.transports[transport].owners()[:1]:
                bridge.warm_up(place)
            bridge.spawn(notifier.run)
            await anext(signals)
            notifier.send("STOPPING=1")
            log.info("stopping")


def check_names(config: Config, plugins: Plugins) -> None:
    """What the config can be checked against only once the plugins are known."""
    for alias in config.projects.keys() & {*plugins.engines, *plugins.commands}:
        raise SetupError(
            f"The project {alias} has the name of an engine or a chat command.",
            hint=f"Rename [projects.{alias}] in the config.",
        )
    defaults = (project.default_engine for project in config.projects.values())
    for engine in {config.default_engine, *defaults, *config.engines} - {None, *plugins.engines}:
        raise SetupError(
            f"The config names an engine {engine}, and there is none.",
            hint=f"There are: {', '.join(plugins.engines)}.",
        )


def _transport(name: str, config: Config, plugins: Plugins, paths: Paths) -> Transport:
    if name not in plugins.transports:
        known = ", ".join(plugins.transports)
        raise SetupError(f"No transport is named {name}.", hint=f"There are: {known}.")
    table = config.telegram if name == "telegram" else config.plugins.get(name, {})
    return plugins.transports[name](msgspec.to_builtins(table), paths.state)
