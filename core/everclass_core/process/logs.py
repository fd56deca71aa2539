"""Logs as JSON lines, which name the request or the jobs that they belong to and hold no secret."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from urllib.parse import parse_qs, unquote, urlsplit

from everclass_core.settings import Settings

_context: ContextVar[Mapping[str, object] | None] = ContextVar("log_context", default=None)

_to_json = json.JSONEncoder(ensure_ascii=False).encode

_OURS = ("everclass_core", "everclass_serving", "everclass_training")
_WITH_OWN_HANDLERS = ("bentoml", "circus", "uvicorn.error")


@contextmanager
def log_context(**fields: object) -> Iterator[None]:
    token = _context.set({**(_context.get() or {}), **fields})
    try:
        yield
    finally:
        _context.reset(token)


def configure_logs(settings: Settings) -> None:
    """Takes over from whatever a library has set up."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # No line shows these, and each request is logged. The logging HOWTO advises this.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    for library in map(logging.getLogger, _WITH_OWN_HANDLERS):
        library.handlers.clear()
        library.propagate = True
    for name in _OURS:
        logging.getLogger(name).setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._as_json = settings.log_format == "json"
        self._secrets = sorted(_secrets_of(settings), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), super().format(record)
        for secret in self._secrets:
            message = message.replace(secret, "***")
        fields = _context.get() or {}
        if self._as_json:
            entry = {"time": time, "level": level, "logger": record.name, "message": message}
            return _to_json({**entry, **fields})
        return " ".join(
            [time, level, message, *(f"{key}={value}" for key, value in fields.items())]
        )


def _secrets_of(settings: Settings) -> set[str]:
    found = [key.get_secret_value() for key in (settings.api_key, settings.classify_key) if key]
    found += [os.environ.get(name, "") for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")]
    redis_url = settings.redis_url.get_secret_value() if settings.redis_url else ""
    for url in map(urlsplit, (redis_url, settings.blob_url or "")):
        found += [url.password or "", unquote(url.password or "")]
        found += parse_qs(url.query).get("password", [])
    return set(found) - {""}
