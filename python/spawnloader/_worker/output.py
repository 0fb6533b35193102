"""Sends a worker's output, warnings and log records to the trainer, where `worker_output` shows them."""

import contextlib
import io
import logging
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from spawnloader import _native
from spawnloader._core import definition_ids
from spawnloader._core.introspection import found_by_name, is_constant
from spawnloader._core.pickling import Call

_session: _native.Session | None = None
_streams: list["_Stream"] = []
_serving = False
_muted = False
# Handlers that imports made. The trainer has the same ones, so using them here would log everything twice.
_inherited_handlers: set[logging.Handler] = set()
_show_here = warnings.showwarning
_call_handlers_here = logging.Logger.callHandlers


def _send(*note: Any) -> None:
    if _session is not None and not _muted:
        _session.note(pickle.dumps(note))


class _Stream(io.TextIOBase):
    """Stays in place for the host's whole life, because libraries keep the stream that they find at import."""

    def __init__(self, name: str) -> None:
        self.name = f"<{name}>"
        self.which = name
        self._own: TextIO = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115
        self._pending: list[str] = []
        self._lock = threading.RLock()

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if _muted:
            return len(text)
        if not _serving:
            return self._own.write(text)
        with self._lock:
            self._pending.append(text)
            if "\n" in text:  # Whole lines are sent, so that the lines of several workers do not mix.
                self.send(flush=False)
        return len(text)

    def send(self, flush: bool) -> None:
        with self._lock:
            if self._pending or flush:
                text, self._pending = "".join(self._pending), []
                _send(self.which, text, flush)

    def flush(self) -> None:
        if _serving:
            self.send(flush=True)
        self._own.flush()

    def close(self) -> None:
        self.flush()

    def writable(self) -> bool:
        return True

    def reconfigure(self, **_: Any) -> None:
        """The trainer's stream does the encoding."""

    def fileno(self) -> int:
        return self._own.fileno()

    def isatty(self) -> bool:
        return self._own.isatty()

    @property
    def buffer(self) -> Any:
        return self._own.buffer

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return "utf-8"


def install(session: _native.Session) -> None:
    global _session
    _session = session
    _streams[:] = _Stream("stdout"), _Stream("stderr")
    _take_over()
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_disconnect)


def _take_over() -> None:
    for stream in _streams:
        setattr(sys, stream.which, stream)
    warnings.showwarning = _show_warning
    logging.Logger.callHandlers = _call_handlers  # type: ignore[method-assign, assignment]


def _disconnect() -> None:
    """A ring has one writer, so a worker's forked child prints for itself."""
    global _session, _serving
    _session, _serving = None, False


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Drops output, for code that has already run and printed in the trainer."""
    global _muted
    before, _muted = _muted, True
    known = set() if before else _handlers()
    try:
        yield
    finally:
        _muted = before
        if not before:
            note_inherited_handlers(known)
        _take_over()


def _loggers() -> list[logging.Logger]:
    everything = [logging.root, *logging.root.manager.loggerDict.values()]
    return [logger for logger in everything if isinstance(logger, logging.Logger)]


def begin() -> None:
    global _serving
    _serving = True


def _handlers() -> set[logging.Handler]:
    return {handler for logger in _loggers() for handler in logger.handlers}


def note_inherited_handlers(except_for: Iterable[logging.Handler] = ()) -> None:
    _inherited_handlers.update(_handlers().difference(except_for))


def send_pending() -> None:
    for stream in _streams:
        if stream._pending:
            stream.send(flush=False)


def end() -> None:
    global _serving
    send_pending()
    _serving = False
    for logger in _loggers():
        for handler in [each for each in logger.handlers if each not in _inherited_handlers]:
            logger.removeHandler(handler)
            handler.close()
    _inherited_handlers.intersection_update(_handlers())
    _take_over()


def _show_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, file: Any = None, line: Any = None
) -> None:
    if file is not None or not _serving:
        _show_here(message, category, filename, lineno, file, line)
        return
    number = definition_ids.copy_numbers.get(id(category))
    named = next(each for each in category.__mro__ if found_by_name(each) and each.__module__ != "__mp_main__")
    _send(
        "warning",
        str(message),
        pickle.dumps(Call(definition_ids.require, number) if number else named),
        filename,
        lineno,
    )


def _call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
    if _muted:
        return
    if not _serving:
        _call_handlers_here(logger, record)
        return
    handled = False
    current: logging.Logger | None = logger
    while current is not None:
        for handler in current.handlers:
            if handler not in _inherited_handlers and record.levelno >= handler.level:
                handler.handle(record)
                handled = True
        current = current.parent if current.propagate else None
    try:
        fields = {**vars(record), "msg": record.getMessage(), "args": None, "exc_info": None}
    except Exception:
        logging.NullHandler().handleError(record)
        return
    if record.exc_info and not record.exc_text:
        fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
    _send("log", {name: value if is_constant(value) else str(value) for name, value in fields.items()}, handled)
