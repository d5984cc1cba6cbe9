"""The metrics endpoint."""

import structlog
from prometheus_client import ProcessCollector, start_http_server

from longrein.api.errors import SetupError
from longrein.bridge.metrics import Metrics

log = structlog.get_logger()


def serve_metrics(metrics: Metrics, listen: str) -> None:
    """A port that is taken costs the metrics, not the daemon."""
    if not listen:
        return
    address, _, port = listen.rpartition(":")
    if not address or not port.isdecimal() or int(port) > 65535:
        raise SetupError(
            f"metrics.listen is {listen!r}.", hint='Write it as "127.0.0.1:9464", or "" for none.'
        )
    ProcessCollector(registry=metrics.registry)
    try:
        start_http_server(int(port), address.strip("[]"), metrics.registry)
    except OSError as error:
        log.error("metrics are not served; change metrics.listen", listen=listen, why=str(error))
