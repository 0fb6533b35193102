"""Keeps `__del__` from running for a worker's copy of an object.

A forked worker exits without it. It often removes a file or folder that the trainer and other workers still need.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from spawnloader import _native
from spawnloader._core.introspection import lookup


def must_be_skipped(kind: type) -> bool:
    """A native finalizer frees only the copy's own memory and handles."""
    return type(lookup(kind, "__del__")) is FunctionType


def skipping(reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """The reduction, changed so that the object that it makes is never finalized."""
    return _new, reduced[:2], *reduced[2:]


def _new(make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    value = make(*arguments)
    _native.skip_finalizer(value)
    return value
