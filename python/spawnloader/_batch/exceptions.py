"""Carries a worker's exception to the trainer, with its type, attributes and traceback."""

import pickle
import traceback
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any

from spawnloader._batch.decoder import load
from spawnloader._core.pickling import is_static


class WorkerTraceback(Exception):  # noqa: N818
    """The cause of an exception whose own message has no room for the worker's traceback."""


class _Message(str):
    """Equals the original message, and prints as stock's, which scripts and tests match against."""

    __slots__ = ("report",)
    report: str

    def __str__(self) -> str:
        return self.report

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.report,)


def pack(error: BaseException, worker_id: int, dumps: Callable[[Any], bytes]) -> bytes:
    """Pickles as much of the exception as can be pickled. The text is stored apart, so it always arrives."""
    kind = type(error)
    trace = "".join(traceback.format_exception(error))
    report = f"Caught {kind.__name__} in DataLoader worker process {worker_id}.\nOriginal {trace}"
    # The exception's own constructor is never called, because it may take any arguments and have any effect.
    base: Any = next(each for each in kind.__mro__ if is_static(each) and issubclass(each, BaseException))
    _, args, *rest = base.__reduce__(error)
    state = dict(rest[0]) if rest and rest[0] else {}
    for each in kind.__mro__:
        slots = (name for name, member in vars(each).items() if isinstance(member, MemberDescriptorType))
        if "__slots__" in vars(each):
            state.update({name: getattr(error, name) for name in slots if hasattr(error, name)})

    def travels(value: Any) -> bool:
        try:
            dumps(value)
        except Exception:
            return False
        return True

    args = tuple(value if travels(value) else _text(value) for value in args)
    state = {name: value if travels(value) else _text(value) for name, value in state.items()}
    nearest = next(each for each in kind.__mro__ if issubclass(each, BaseException) and travels(each))
    try:
        body = dumps((nearest, base, args, state))
    except Exception:
        body = dumps(None)
    return pickle.dumps((report, base.__name__, body))


def _text(value: Any) -> str:
    return object.__repr__(value)


def unpack(payload: bytes, leaves: list[Any]) -> BaseException:
    report, base_name, body = pickle.loads(payload)
    try:
        kind, base, args, state = load(body, leaves)
        error: BaseException = base.__new__(kind, *args)
        base.__init__(error, *args)
        for name, value in state.items():
            object.__setattr__(error, name, value)
        if len(error.args) == 1 and type(error.args[0]) is str:
            message = _Message(error.args[0])
            message.report = report
            object.__setattr__(error, "args", (message,))
        if report in str(error):
            return error
    except Exception:
        return (MemoryError if base_name == "MemoryError" else RuntimeError)(report)
    # A note, unlike a cause, is part of what pytest matches and what loggers print as the message.
    if hasattr(error, "add_note"):
        object.__setattr__(error, "__notes__", [*getattr(error, "__notes__", ()), report])
    else:
        object.__setattr__(error, "__cause__", WorkerTraceback(report))
    return error
