"""Structured logs, with every known secret taken out of them."""

import logging
import re
import sys
from pathlib import Path

import structlog

from longrein.config.schema import Config, Settings

_TOKENS = re.compile(r"\b\d{5,}:[\w-]{30,}|\bsk-[\w-]{16,}")
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


class _Redacting(structlog.stdlib.ProcessorFormatter):
    settings: Settings

    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        for secret in _secrets(self.settings.now):
            line = line.replace(secret, "[secret]")
        return _TOKENS.sub("[secret]", line)


def configure(settings: Settings, *, level: str | None = None) -> None:
    config = settings.now.log
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    formatter = _Redacting(
        foreign_pre_chain=shared,
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer()
            if config.format == "json"
            else structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
            ),
        ],
    )
    formatter.settings = settings
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    handlers += [logging.FileHandler(Path(config.file).expanduser())] if config.file else []
    for handler in handlers:
        handler.setFormatter(formatter)
    logging.basicConfig(handlers=handlers, level=logging.WARNING, force=True)
    # Libraries stay at warnings: pyrogram's debug output holds the token.
    logging.getLogger("longrein").setLevel((level or config.level).upper())
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )


def _secrets(config: Config) -> list[str]:
    found = [config.telegram.bot_token, config.telegram.api_hash]
    envs = [e.env for e in config.engines.values()] + [p.env for p in config.projects.values()]
    found += (value for env in envs for name, value in env.items() if _SECRET_NAME.search(name))
    return [secret for secret in found if len(secret) >= 6]
