"""Runs code as soon as a module has been imported, without importing it."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from importlib.abc import Loader  # Importing it would add a tenth to a light host's start.

_waiting: dict[str, list[Callable[[], object]]] = {}
_before: dict[str, list[Callable[[], object]]] = {}
_held: list[str] = []  # The modules whose actions wait for `run_held`.
_holds = 0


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


def before_import(name: str, action: Callable[[], object]) -> None:
    """Runs the action now if the module is there, and otherwise as its import begins."""
    if name in sys.modules:
        action()
    else:
        when_imported(name, lambda: None)
        _before.setdefault(name, []).append(action)


@contextlib.contextmanager
def held() -> Iterator[None]:
    """Puts off the actions of the modules that are imported meanwhile. Call `run_held` afterwards."""
    global _holds
    _holds += 1
    try:
        yield
    finally:
        _holds -= 1


def run_held() -> None:
    while _held:
        for action in _waiting.pop(_held.pop(0), []):
            action()


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not _waiting.get(name):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and cast("Loader", _Loader(spec.loader))
                return spec
        return None


class _Loader:
    def __init__(self, real: "Loader") -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._real.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        name = module.__spec__.name
        module.__spec__.loader = module.__loader__ = self._real
        for action in _before.pop(name, []):
            action()
        self._real.exec_module(module)
        _held.append(name)
        if not _holds:
            run_held()


_FINDER = _Finder()
