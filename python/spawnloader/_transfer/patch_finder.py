"""Finds what the user's code may have changed in installed packages.

A plain comparison with a fresh import also finds caches, flags and C addresses. So this follows what the user's code
names: attributes that it assigns, containers that it touches, and what the functions that it calls assign.
"""

import contextlib
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from spawnloader._transfer import bytecode, sources, undo
from spawnloader._transfer.definitions import Definitions, found_by_name, is_a, is_constant, is_dunder
from spawnloader._transfer.patches import Patch, Path
from spawnloader._transfer.sources import Kind

# Their state describes one process. Only a function that the user put there travels.
_PROCESS_BOUND = (
    *("IPython.", "_pytest.", "asyncio.", "atexit.", "concurrent.", "gc.", "importlib.", "ipykernel.", "linecache."),
    *("logging.", "multiprocessing.", "os.", "posix.", "nt.", "pytest.", "re.", "signal.", "site.", "spawnloader."),
    *("subprocess.", "threading.", "typing.", "warnings.", "weakref.", "torch._dynamo.", "torch.accelerator."),
    *("torch.cuda.", "torch.distributed.", "torch.multiprocessing.", "torch.utils.data._utils.worker."),
)
# Native functions whose effect cannot be read back, and so cannot be carried.
_NATIVE_SETTERS = {
    "_codecs.register": "codecs.register",
    "_codecs.register_error": "codecs.register_error",
    "_sqlite3.register_adapter": "sqlite3.register_adapter",
    "torch.set_flush_denormal": "torch.set_flush_denormal",
}


def lookup(owner: Any, name: str) -> Any:
    """Without running any code, which might import something."""
    places = owner.__mro__ if is_a(owner, type) else (owner, *type(owner).__mro__)
    for place in places:
        try:
            namespace = (
                object.__getattribute__(place, "__dict__") if place is owner and not is_a(place, type) else vars(place)
            )
        except AttributeError:
            continue
        if name in namespace:
            return namespace[name]
    return undo.ABSENT


def _attributes(owner: Any) -> dict[str, Any]:
    with contextlib.suppress(AttributeError, TypeError):
        return dict(vars(owner) if is_a(owner, type) else object.__getattribute__(owner, "__dict__"))
    return {}


def _is_process_bound(path: Path) -> bool:
    return f"{'.'.join(path)}.".startswith(_PROCESS_BOUND)


class Finder:
    def __init__(self, code: Definitions) -> None:
        self._code = code
        self._owners: dict[int, tuple[Path, Any]] = {}
        self._loose_names: set[str] = set()
        self._read_functions: set[tuple[int, int]] = set()
        self.found: dict[Patch, Any] = {}  # With the owner of each.
        self.assigned: set[Patch] = set()  # Those that the user's code assigns in so many words.
        self.native_setters: dict[str, None] = {}

    def read(self, all_facts: Iterable[bytecode.CodeNames], namespace: dict[str, Any], is_rerun: bool) -> None:
        all_facts = list(all_facts)
        aliases = {name: chain for each in all_facts for name, chain in each.aliases.items()}
        for each in all_facts:
            self._loose_names |= each.stored_attributes
            if not (each.globals | each.attributes).isdisjoint(("setattr", "patch")):
                self._loose_names |= {text.rpartition(".")[2] for text in each.strings}
            for chain in each.chains:
                root, attributes = chain.root, chain.attributes
                if isinstance(root, str) and root in aliases:
                    self._follow_import(
                        aliases[root].root, (*aliases[root].attributes, *attributes), chain.stored, namespace, is_rerun
                    )
                elif isinstance(root, str):
                    self._follow_value(namespace.get(root), attributes, chain.stored, is_rerun)
                else:
                    self._follow_import(root, attributes, chain.stored, namespace, is_rerun)

    def add_modules_without_code(self, namespace: dict[str, Any]) -> None:
        """At a plain prompt, what was typed is gone. Settings are then known by their capitals."""
        for value in list(namespace.values()):
            if is_a(value, ModuleType) and (path := self._path_of(value)) and self._own(path, value):
                names = (name for name, each in _attributes(value).items() if name.isupper() and is_constant(each))
                self._loose_names.update(names)

    def finish(self) -> None:
        for path, owner in list(self._owners.values()):
            for name, value in _attributes(owner).items():
                function = getattr(value, "__func__", None) if type(value) in (staticmethod, classmethod) else value
                if (is_a(function, type | FunctionType) and self._code.catalogue.is_users(function)) or (
                    name in self._loose_names and is_constant(value) and not is_dunder(name)
                ):
                    self._add(path, owner, name)

    def _path_of(self, value: Any) -> Path | None:
        if is_a(value, ModuleType):
            name = _attributes(value).get("__name__")
            return (name,) if isinstance(name, str) and sys.modules.get(name) is value else None
        if is_a(value, type | FunctionType) and found_by_name(value):
            return (value.__module__, *value.__qualname__.split("."))
        return None

    def _own(self, path: Path, owner: Any) -> bool:
        if path[0] == "sys" or self._code.catalogue.kind(path[0]) is not Kind.INSTALLED:
            return False
        self._owners.setdefault(id(owner), (path, owner))
        return True

    def _follow_import(
        self, module: Any, attributes: Path, stored: bool, namespace: dict[str, Any], is_rerun: bool
    ) -> None:
        self._follow_value(sys.modules.get(sources.resolve(module, namespace) or ""), attributes, stored, is_rerun)

    def _follow_value(self, value: Any, attributes: Path, stored: bool, is_rerun: bool) -> None:
        path, owner = self._path_of(value), None
        for position, name in enumerate(attributes):
            installed = path is not None and self._own(path, value)
            if (not installed and not is_a(value, ModuleType)) or path == ("sys",):
                return
            if stored and position == len(attributes) - 1:
                if installed and path:
                    self.assigned.add(Patch(path, name, False))
                    self._add(path, value, name)
                return
            owner, value = value, lookup(value, name)
            if value is undo.ABSENT or is_dunder(name):
                return
            if installed and path and is_a(value, dict | list | set):
                self._add(path, owner, name, merge=True)
                return
            own_path = self._path_of(value) if is_a(value, ModuleType | type) else None
            path = own_path or (path and (*path, name))
        if path and not is_a(value, FunctionType | BuiltinFunctionType):
            self._own(path, value)
        self._called(value, owner, is_rerun)

    def _called(self, value: Any, owner: Any, is_rerun: bool) -> None:
        is_lost = is_a(value, BuiltinFunctionType) and not is_rerun
        if is_lost and (name := _NATIVE_SETTERS.get(f"{value.__module__}.{value.__name__}")):
            self.native_setters[name] = None
        function = value.__func__ if type(value) in (staticmethod, classmethod) else value
        if type(function) is not FunctionType or (id(function), id(owner)) in self._read_functions:
            return
        self._read_functions.add((id(function), id(owner)))
        module = self._code.catalogue.name_of(function.__globals__)
        if module is None or _is_process_bound((module,)) or self._code.catalogue.kind(module) is not Kind.INSTALLED:
            return
        found, home = bytecode.of(function.__code__), sys.modules[module]
        # A function that tests a flag and sets it is initialising something, and the host must do that itself.
        for name in (found.stored_globals - found.loaded_globals) | found.set_globals:
            self._add((module,), home, name, only_settings=True)
        holders: list[tuple[Path, Any, set[str]]] = [((module,), home, found.globals)]
        if not is_a(owner, ModuleType) and id(owner) in self._owners:
            holders.append((*self._owners[id(owner)], found.attributes))
        for path, holder, names in holders if found.mutates else ():
            for name in names:
                if is_a(lookup(holder, name), dict | list | set) and "cache" not in name.lower():
                    self._add(path, holder, name, merge=True)

    def _add(self, path: Path, owner: Any, name: str, merge: bool = False, only_settings: bool = False) -> None:
        value = lookup(owner, name)
        function = is_a(value, type | FunctionType) and self._code.catalogue.is_users(value)
        if _is_process_bound((*path, name)) and not function:
            return
        if only_settings and not (is_constant(value) or callable(value) or is_a(value, dict | list)):
            return
        if not (merge and is_dunder(name)):
            self.found[Patch(path, name, merge)] = owner
