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


def around_each_load(context: Callable[[Any], contextlib.AbstractContextManager[Any]]) -> None:
    """From now on, enters `context(spec)` for each module that an import has found and is about to load."""
    load = _bootstrap._load_unlocked

    def load_within(spec: Any) -> Any:
        try:
            with context(spec):
                module = load(spec)
                spec._initializing = True  # Other threads wait for the module until the context has ended.
                package, _, name = spec.name.rpartition(".")
                with contextlib.suppress(KeyError, AttributeError):  # The import does this too, but only afterwards.
                    setattr(sys.modules[package], name, module)
            return module
        finally:
            spec._initializing = False

    _bootstrap._load_unlocked = load_within


def is_being_imported(module: Any) -> bool:
    return bool(getattr(getattr(module, "__spec__", None), "_initializing", False))
