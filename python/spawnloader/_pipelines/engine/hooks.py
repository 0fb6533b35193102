"""Puts hooks into other libraries while one batch is fetched. They act only for the thread that fetches it."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from spawnloader._core.introspection import is_a
from spawnloader._transfer import modules, packages

_lock = threading.Lock()
_fetching: tuple[object, int] | None = None  # Whose hooks act now, and for which thread.
# After this many batches in a row for which a native way was of no use, it is tried only now and then.
_PATIENCE = 4
_RETRY_EVERY = 64


class Hook(NamedTuple):
    owner: Any
    name: str
    original: Any
    replacement: Any


def hook(owner: Any, name: str, make: Callable[[Any], Any]) -> Hook:
    """`make` is given the original, and returns the function that takes its place."""
    original = vars(owner)[name]
    replacement = make(original)
    replacement.__wrapped__ = original
    return Hook(owner, name, original, replacement)


def with_aliases(made: Hook) -> list[Hook]:
    """Also for each of the user's modules that has taken the function by `from ... import`."""
    loaded = [(name, each) for name, each in list(sys.modules.items()) if not packages.is_known(name)]
    owners = {id(each): each for name, each in loaded if is_a(each, ModuleType) and modules.is_users(name)}
    found = ((owner, name, value) for owner in owners.values() for name, value in list(vars(owner).items()))
    return [made, *(made._replace(owner=owner, name=name) for owner, name, value in found if value is made.original)]


def are_on(context: object) -> bool:
    """A hook passes its call on unless this is true, because the user's code may have kept it."""
    fetching = _fetching
    return fetching is not None and fetching[0] is context and fetching[1] == threading.get_ident()


def call(context: object, hooks: Sequence[Hook], function: Callable[[Any], Any], argument: Any) -> Any:
    """Calls the function with the hooks in place, unless another loader's are, or one's original has been replaced."""
    global _fetching
    is_outermost = not are_on(context)
    if is_outermost and not _lock.acquire(blocking=False):
        return function(argument)
    try:
        if all(vars(owner).get(name) is original for owner, name, original, _ in hooks):
            for owner, name, _, replacement in hooks:
                setattr(owner, name, replacement)
        _fetching = context, threading.get_ident()
        return function(argument)
    finally:
        try:
            for owner, name, original, replacement in hooks:
                if vars(owner).get(name) is replacement:
                    setattr(owner, name, original)
        finally:
            if is_outermost:
                _fetching = None
                _lock.release()


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """For probes and fallbacks, which must run the libraries' own code."""
    global _fetching
    if (fetching := _fetching) is None or fetching[1] != threading.get_ident():
        yield
        return
    _fetching = None
    try:
        yield
    finally:
        _fetching = fetching


class Attempts:
    def __init__(self) -> None:
        self.misses = 0

    def is_due(self) -> bool:
        """Counts as a miss until `misses` is reset."""
        self.misses += 1
        return self.misses <= _PATIENCE or self.misses % _RETRY_EVERY == 0
