"""Keeps `__del__` from running for a worker's copy of an object.

A forked worker exits without it. It often removes a file or folder that the trainer and other workers still need.
"""

from collections.abc import Callable
from typing import Any

from spawnloader import _native
from spawnloader._core.introspection import package_of

# A class with one of these gives each copy resources of its own, and its `__del__` frees those. Python's own
# containers have them only to copy their items.
_MAKES_OWN_STATE = ("__setstate__", "__reduce__", "__reduce_ex__")


def must_be_skipped(kind: type) -> bool:
    if not hasattr(kind, "__del__"):
        return False
    bases = [each for each in kind.__mro__ if package_of(each) not in ("builtins", "collections")]
    return not any(name in vars(each) for each in bases for name in _MAKES_OWN_STATE)


def skipping(reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """The reduction, changed so that the object that it makes is never finalized."""
    return _new, reduced[:2], *reduced[2:]


def _new(make: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    value = make(*arguments)
    _native.skip_finalizer(value)
    return value
