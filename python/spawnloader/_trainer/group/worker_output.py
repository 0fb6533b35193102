"""Shows a worker's output, warnings and log records in the trainer. `_worker.output` sends them."""

import contextlib
import logging
import pickle
import sys
import warnings
from typing import Any

from spawnloader._batch.decoder import load


def deliver(payload: bytes) -> None:
    kind, *details = pickle.loads(payload)
    if kind == "warning":
        _warn(*details)
    elif kind == "log":
        _log(*details)
    else:
        _write(getattr(sys, kind), *details)


def _write(stream: Any, text: str, flush: bool) -> None:
    if stream is None:
        return
    with contextlib.suppress(OSError, ValueError):  # A closed stream must not cost the user a batch.
        try:
            stream.write(text)
        except UnicodeEncodeError:
            stream.write(text.encode("ascii", "backslashreplace").decode())
        if flush:
            stream.flush()


def _warn(text: str, category: bytes, filename: str, line_number: int) -> None:
    kind = load(category, [])
    try:
        message = kind(text)
    except Exception:
        message = text
    # The worker has applied the filters already.
    warnings.showwarning(message, kind, filename, line_number)


def _log(fields: dict[str, Any], handled: bool) -> None:
    record = logging.makeLogRecord(fields)
    logger = logging.getLogger(None if record.name == "root" else record.name)
    if not handled or logger.hasHandlers():
        logger.handle(record)
