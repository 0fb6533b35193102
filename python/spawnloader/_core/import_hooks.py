"""Runs code as soon as a module has been imported, without importing it."""

import importlib.abc
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[], object]]] = {}


def when_imported(name: str, action: Callable[[], object]) -> Callable[[], None]:
    """Runs the action now if the module is there, and otherwise after its import. Returns a way to cancel."""
    if name in sys.modules:
        action()
        return lambda: None
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    actions = _waiting.setdefault(name, [])
    actions.append(action)

    def cancel() -> None:
        if action in actions:
            actions.remove(action)

    return cancel


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not _waiting.get(name):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _Loader(spec.loader)
                return spec
        return None


class _Loader(importlib.abc.Loader):
    def __init__(self, real: importlib.abc.Loader) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._real.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__spec__.name
        module.__spec__.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        for action in _waiting.pop(name, []):
            action()


_FINDER = _Finder()
