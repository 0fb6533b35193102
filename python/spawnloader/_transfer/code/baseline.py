"""Remembers a user's module as its top level left it, so that a host can put it back after each iterator."""

import functools
import sys
from types import ModuleType
from typing import Any

from spawnloader._core.introspection import ABSENT, is_a
from spawnloader._transfer import undo
from spawnloader._transfer.code import deferred

CACHED_FUNCTION: Any = type(functools.cache(len))
_LARGE_BYTES = 1 << 20
_LARGE_LENGTH = 10_000


class Baseline:
    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self.globals: dict[str, Any] = dict(vars(module))
        self._classes: dict[int, tuple[type, dict[str, Any]]] = {}

    def add(self, made: dict[str, Any]) -> None:
        """Takes in what the top level has just bound."""
        for name, value in made.items():
            deferred.hold(self.globals, name, value)
        values = list(made.values())
        for value in values:
            if is_a(value, type) and value.__module__ == self.globals["__name__"] and id(value) not in self._classes:
                self._classes[id(value)] = value, dict(vars(value))
                values += vars(value).values()

    def _owners(self) -> list[tuple[Any, dict[str, Any]]]:
        return [(self._module, self.globals), *self._classes.values()]

    def drop_replaced_data(self) -> None:
        """The trainer sends these every time, so the host's own copies would only take memory."""
        for owner, bindings in self._owners():
            now = vars(owner)
            for name in [name for name, value in bindings.items() if now.get(name) is not value and _is_large(value)]:
                del bindings[name]

    def restore(self) -> None:
        for owner, bindings in self._owners():
            now = vars(owner)
            for name in now.keys() - bindings.keys():
                # Importing a submodule binds it in its package, once.
                if not (is_a(now[name], ModuleType) and sys.modules.get(f"{owner.__name__}.{name}") is now[name]):
                    undo.put(owner, name, ABSENT)
            for name, value in bindings.items():
                if now.get(name, ABSENT) is not value:
                    deferred.hold(now, name, value) if owner is self._module else undo.put(owner, name, value)
                if type(value) is CACHED_FUNCTION:
                    value.cache_clear()


def _is_large(value: Any) -> bool:
    if type(value) in (list, dict, set, tuple):
        return len(value) >= _LARGE_LENGTH
    is_array = str(type(value).__module__).partition(".")[0] in ("numpy", "torch", "pandas")
    return is_array and (not isinstance(size := getattr(value, "nbytes", None), int) or size >= _LARGE_BYTES)
