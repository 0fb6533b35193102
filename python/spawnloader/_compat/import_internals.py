"""The private names of Python's import system that spawnloader uses."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

_bootstrap: Any = sys.modules["_frozen_importlib"]


@contextlib.contextmanager
def around_each_import(context: Callable[[str], contextlib.AbstractContextManager[Any]]) -> Iterator[None]:
    """Enters `context(name)` for the import of each module that is not loaded yet."""
    load = _bootstrap._find_and_load

    def load_within(name: str, importer: Any) -> Any:
        with context(name):
            return load(name, importer)

    _bootstrap._find_and_load = load_within
    try:
        yield
    finally:
        _bootstrap._find_and_load = load


def wrap_every_import(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    """Replaces, for good, the function through which Python imports a module that is not loaded yet."""
    _bootstrap._find_and_load = wrap(_bootstrap._find_and_load)
