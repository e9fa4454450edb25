"""Formats the service's log as one JSON object a line, on standard error."""

import logging
import traceback
from datetime import UTC, datetime

import msgspec


class JsonLines(logging.Formatter):
    """Formats a record as a JSON object, which includes the record's `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # The exception's own message is left out: it may quote a user's id, which erasure cannot reach.
            line |= {"error": type(error).__name__, "traceback": traceback.format_tb(error.__traceback__)}
        return msgspec.json.encode(line).decode()


# For `logging.config.dictConfig`, which granian calls in each of its processes.
CONFIG = {
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"]},
    "loggers": {"megusta": {"level": "INFO", "handlers": ["stderr"], "propagate": False}},
}
