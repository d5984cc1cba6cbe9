"""Structured logs, with every known secret taken out of them."""

import json
import logging
import os
import re
import sys
from pathlib import Path

import msgspec
import structlog

from longrein.api.errors import SetupError
from longrein.config.keys import secrets
from longrein.config.schema import Config, Settings

_SHAPES = re.compile(
    r"\d{5,16}:[\w-]{30,}"  # a bot token
    r"|\b(?:sk-|gh[pousr]_|github_pat_|AIza)[\w-]{16,}"
    r"|(?<=://)[^\s/@:]*:[^\s/@]+(?=@)"  # a login in a URL
)


class _Redacting(structlog.stdlib.ProcessorFormatter):
    """It never forgets a secret: an agent started before a reload still has the old one."""

    settings: Settings
    known: set[str]
    _learnt: Config | None = None

    def format(self, record: logging.LogRecord) -> str:
        if self._learnt is not self.settings.now:
            self._learnt = self.settings.now
            found = secrets(msgspec.to_builtins(self._learnt)) | secrets(os.environ)
            for secret in (secret for secret in found if len(secret) >= 6):
                self.known |= {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]}
        line = super().format(record)
        for secret in sorted(self.known, key=len, reverse=True):
            line = line.replace(secret, "[secret]")
        return _SHAPES.sub("[secret]", line)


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
    formatter.settings, formatter.known = settings, set()
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    handlers += [_file(Path(os.path.expanduser(config.file)))] if config.file else []
    for handler in handlers:
        handler.setFormatter(formatter)
    logging.basicConfig(handlers=handlers, level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # Libraries stay at warnings: pyrogram's debug output holds the token.
    logging.getLogger("longrein").setLevel((level or config.level).upper())
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )


def _file(path: Path) -> logging.Handler:
    from logging.handlers import WatchedFileHandler  # It follows logrotate.

    try:
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        return WatchedFileHandler(path, encoding="utf-8")
    except OSError as error:
        raise SetupError(
            f"Cannot write log.file, {path}: {error.strerror}.",
            hint="Name a file in longrein's state folder, or remove the key.",
        ) from None
