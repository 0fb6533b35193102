"""Gives the trainer's answer to code in a worker that asks whether a module is loaded.

A library for which torch is optional looks in `sys.modules` before it asks for its share of a stream. A package's
submodule may also be there only because something else in the trainer has imported it.
"""

import contextlib
import importlib
import sys
from collections.abc import Iterator, MutableMapping
from typing import Any

from spawnloader._core.introspection import attributes_of
from spawnloader._transfer import packages, undo
from spawnloader._transfer.imports import deferred
from spawnloader._transfer.plan import Imports

REAL: dict[str, Any] = sys.modules


class _Modules(MutableMapping[str, Any]):
    """Takes the place of `sys.modules`. A loop over it gives only what this process has loaded."""

    def __init__(self, imports: Imports) -> None:
        self._imports = imports

    __class__ = property(lambda _: dict)

    def _is_awaited(self, name: Any) -> bool:
        """Call it from the method that the asking code has called."""
        if name not in self._imports.loaded:
            return False
        asker = str(sys._getframe(2).f_globals.get("__name__"))
        if name in self._imports.users:
            return packages.top(asker) not in ("spawnloader", "importlib", "_frozen_importlib")
        return not (packages.asks_only_for_types(asker) or packages.is_process_bound(name))

    def _awaited(self, name: str) -> Any:
        return importlib.import_module(name) if name in self._imports.users else deferred.reference(name)

    def __contains__(self, name: object) -> bool:
        return name in REAL or self._is_awaited(name)

    def __getitem__(self, name: str) -> Any:
        return self._awaited(name) if name not in REAL and self._is_awaited(name) else REAL[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._awaited(name) if name not in REAL and self._is_awaited(name) else REAL.get(name, default)

    __setitem__, __delitem__, __iter__, __len__ = REAL.__setitem__, REAL.__delitem__, REAL.__iter__, REAL.__len__
    copy, items, keys, values, pop = REAL.copy, REAL.items, REAL.keys, REAL.values, REAL.pop


def answer_as_the_trainer(imports: Imports) -> None:
    undo.replace(sys, "modules", _Modules(imports))


@contextlib.contextmanager
def truthful() -> Iterator[None]:
    """For an import, which the trainer made before it had loaded the rest."""
    before, sys.modules = sys.modules, REAL
    try:
        yield
    finally:
        if before is not REAL:
            sys.modules = before


class Submodules:
    """Imports each of the trainer's submodules when its name is first looked up in its package."""

    def __init__(self, imports: Imports) -> None:
        self._waiting: dict[str, set[str]] = {}
        for name in imports.loaded - imports.users - REAL.keys():
            package, _, child = name.rpartition(".")
            self._waiting.setdefault(package, set()).add(child)

    def attach(self) -> None:
        """Call it after each import."""
        for package in self._waiting.keys() & REAL.keys():
            if namespace := attributes_of(REAL[package]):
                _attach(namespace, package, self._waiting.pop(package))


def _attach(namespace: dict[str, Any], package: str, children: set[str]) -> None:
    own = namespace.get("__getattr__")

    def find(name: str) -> Any:
        if own is not None:
            try:
                return own(name)
            except AttributeError:
                if name not in children:
                    raise
        if name in children and sys.modules is not REAL:
            with contextlib.suppress(ModuleNotFoundError):  # The trainer's may have been made by hand.
                return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    def detach() -> None:
        if namespace.get("__getattr__") is find:
            namespace.update(__getattr__=own) if own else namespace.pop("__getattr__")

    namespace["__getattr__"] = find
    undo.later(detach)
