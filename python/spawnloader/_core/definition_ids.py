"""Numbers the classes and functions that are sent by value, so that a batch can name the trainer's own."""

import functools
import random
import sys
import weakref
from typing import Any

_numbers: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()
_originals: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_copies: dict[int, Any] = {}
# From the id of a copy to the number of its original.
copy_numbers: dict[int, int] = {}
# True in a process whose `__main__` is not the script, but only holds what was sent to it.
script_is_elsewhere = False


def number(definition: Any) -> int:
    if id(definition) in copy_numbers:
        return copy_numbers[id(definition)]
    # The number is random, because a worker that runs a loader of its own hands out numbers too.
    found = _numbers.setdefault(definition, random.SystemRandom().getrandbits(63))
    _originals[found] = definition
    return found


def adopt(original: int, copy: Any) -> None:
    _copies[original] = copy
    copy_numbers[id(copy)] = original


def find(original: int) -> Any:
    found = _copies.get(original)
    return _originals.get(original) if found is None else found


def require(original: int) -> Any:
    if (found := find(original)) is None:
        raise LookupError("a class or function that was defined in the script has not reached this process")
    return found


def forget_copies() -> None:
    _copies.clear()
    copy_numbers.clear()


def reduce_by_name(definition: Any) -> Any:
    """pickle imports a module's top package, which a module that was loaded from a path may not have."""
    if definition.__module__.partition(".")[0] in sys.modules:
        return NotImplemented
    return named, (definition.__module__, definition.__qualname__)


def named(module: str, qualified_name: str) -> Any:
    return functools.reduce(getattr, qualified_name.split("."), sys.modules[module])
