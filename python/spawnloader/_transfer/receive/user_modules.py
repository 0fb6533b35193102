"""The user's modules in a host. Each starts empty, gets the globals that the dataset reaches, and fetches any other."""

import builtins
import contextlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from spawnloader._core.introspection import attributes_of
from spawnloader._transfer import modules, packages, undo
from spawnloader._transfer.imports import deferred, loaded_modules
from spawnloader._transfer.plan import Imports
from spawnloader._transfer.remote import fetching

_NAMESPACE: Any = vars(ModuleType)["__dict__"]
# A native library may keep a function of an earlier iterator, so a module's dict is used again for the same name.
_by_name: dict[str, ModuleType] = {}
_by_key: dict[int, ModuleType] = {}  # The key is the id of the trainer's namespace.
_keys: dict[int, int] = {}  # From the id of a module.
_unsent: dict[int, set[str]] = {}  # For each key, the trainer's names, once they have been asked for.
_bound: set[tuple[int, str]] = set()
# Installed modules that only this worker has imported. As after a fork, the next one imports them again.
passing: set[str] = set()


class UserModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        namespace = _NAMESPACE.__get__(self)
        _fetch(self, [name, "__getattr__"])
        if name in namespace:
            return namespace[name]
        if "__getattr__" in namespace:
            return namespace["__getattr__"](name)
        raise AttributeError(f"module {namespace.get('__name__')!r} has no attribute {name!r}")

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        if packages.top(str(sys._getframe(1).f_globals.get("__name__"))) != "spawnloader":
            _fetch(self, None)
        return _NAMESPACE.__get__(self)  # type: ignore[no-any-return]


UserModule.__name__ = "module"


def _fetch(module: ModuleType, names: list[str] | None) -> None:
    """With None it fetches all. A package that is being imported only looks through the loaded modules."""
    if fetching.source is None or id(module) not in _keys or sys.modules is loaded_modules.REAL:
        return
    key = _keys[id(module)]
    if key not in _unsent:
        _unsent[key] = set(fetching.fetch(fetching.NAMES, key))
    wanted = _unsent[key] if names is None else _unsent[key].intersection(names)
    if wanted := {name for name in wanted if (id(module), name) not in _bound}:
        fetching.fetch(fetching.GLOBALS, key, tuple(sorted(wanted)))


def make(key: int, name: str | None, identity: dict[str, Any]) -> ModuleType:
    """`name` is the one that it has in `sys.modules`, if any."""
    if key in _by_key:
        return _by_key[key]
    if name == "__main__":
        module = sys.modules[name]
        if not isinstance(module, UserModule):  # This is a child of multiprocessing.
            identity = {}
    elif name is None or name in loaded_modules.REAL:
        module = UserModule("")
    else:
        module = loaded_modules.REAL[name] = _by_name.setdefault(name, UserModule(name))
        module.__class__ = UserModule
        identity = identity | _spec_of(name, identity)
    attributes_of(module).update(identity, __builtins__=builtins)
    _by_key[key], _keys[id(module)] = module, key
    return module


def _spec_of(name: str, identity: dict[str, Any]) -> dict[str, Any]:
    """With it, `importlib.resources` and `inspect` find the module's files."""
    path = identity.get("__file__")
    spec = ModuleSpec(name, SourceFileLoader(name, path) if path else None, origin=path)
    spec.submodule_search_locations, spec.has_location = identity.get("__path__"), bool(path)
    return {"__spec__": spec, "__loader__": spec.loader}


def bind(module: ModuleType, name: str, value: Any) -> None:
    """Sets each name once, so that whatever arrives later cannot undo what a worker has done since."""
    if (id(module), name) not in _bound:
        _bound.add((id(module), name))
        if name not in attributes_of(module):
            deferred.hold(attributes_of(module), name, value)


class Finder:
    """An import finder and loader, which gives the trainer's module for each of the user's."""

    def __init__(self) -> None:
        self._imports: Imports | None = None
        self._lasting = set(sys.modules)
        sys.modules["__main__"] = sys.modules["__mp_main__"] = UserModule("__main__")
        _empty_main()
        sys.meta_path.insert(0, self)

    def begin(self, imports: Imports) -> None:
        self._imports = imports
        importlib.invalidate_caches()
        undo.later(self._end)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if self._imports is None:
            return None
        if file := self._imports.extensions.get(name):
            return importlib.util.spec_from_file_location(name, file, loader=ExtensionFileLoader(name, file))
        return ModuleSpec(name, self) if name in self._imports.users else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        del loaded_modules.REAL[module.__name__]
        loaded_modules.REAL[module.__name__] = fetching.fetch(fetching.MODULE, module.__name__)

    def _end(self) -> None:
        """A forked worker's own imports would have gone with it. Most installed ones cannot be unloaded."""
        users = self._imports.users if self._imports else ()
        self._imports = None
        loaded = loaded_modules.REAL
        new = loaded.keys() - self._lasting - set(modules.MAIN_NAMES)
        dropped = [name for name in new if name in users or name in passing or _is_users_source(name)]
        self._lasting |= new.difference(dropped)
        for name in dropped:
            del loaded[name]
            package, _, child = name.rpartition(".")
            with contextlib.suppress(KeyError):
                del attributes_of(loaded[package])[child]
        for module in _by_key.values():
            attributes_of(module).clear()
        for table in (_by_key, _keys, _unsent, _bound, passing):
            table.clear()
        _empty_main()


def _is_users_source(name: str) -> bool:
    """A module that a worker has imported for itself. A package without a file may hold such modules."""
    namespace = attributes_of(loaded_modules.REAL[name])
    return bool(namespace.get("__file__") or namespace.get("__path__")) and modules.is_users(name)


def _empty_main() -> None:
    namespace = attributes_of(sys.modules["__main__"])
    namespace.clear()
    namespace.update(__name__="__main__", __spec__=None, __loader__=None, __package__=None, __builtins__=builtins)
