"""Finds what the user's code may have changed in installed packages.

A plain comparison with a fresh import also finds caches, flags and C addresses. So this follows what the user's code
names: attributes that it assigns, containers that it touches, and what the functions that it calls assign.
"""

import functools
import sys
import threading
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from spawnloader._core.introspection import (
    ABSENT,
    attributes_of,
    found_by_name,
    is_a,
    is_constant,
    is_dunder,
    lookup,
    package_of,
)
from spawnloader._transfer.code import bytecode, sources
from spawnloader._transfer.code.definitions import Definitions
from spawnloader._transfer.code.registrations import is_setter_name
from spawnloader._transfer.code.sources import Kind
from spawnloader._transfer.state.patches import (
    DISPATCH,
    MERGE,
    MERGE_AND_REMOVE,
    PROPERTY,
    REPLACE,
    THREAD_LOCAL,
    Patch,
    Path,
)

_REMOVING_METHODS = ("clear", "discard", "pop", "remove")
# Native functions that keep what they are given in a dict.
_NATIVE_REGISTRIES = {"_sqlite3.register_adapter": "adapters", "_sqlite3.register_converter": "converters"}
# Their state describes one process. Only a function that the user put there travels.
_PROCESS_BOUND = (
    *(
        "IPython.",
        "_pytest.",
        "asyncio.",
        "atexit.",
        "concurrent.",
        "copy.",
        "gc.",
        "importlib.",
        "ipykernel.",
        "linecache.",
    ),
    *("logging.", "multiprocessing.", "os.", "posix.", "nt.", "pytest.", "re.", "signal.", "site.", "spawnloader."),
    *("subprocess.", "threading.", "typing.", "warnings.", "weakref.", "torch._dynamo.", "torch.accelerator."),
    *("torch.cuda.", "torch.distributed.", "torch.multiprocessing.", "torch.utils.data._utils.worker."),
)
# Native functions whose effect cannot be read back, and so cannot be carried.
_NATIVE_SETTERS = {
    "_codecs.register": "codecs.register",
    "_codecs.register_error": "codecs.register_error",
    "torch.set_flush_denormal": "torch.set_flush_denormal",
}


def _is_process_bound(path: Path) -> bool:
    return f"{'.'.join(path)}.".startswith(_PROCESS_BOUND)


def _is_dispatcher(value: Any) -> bool:
    return type(value) is FunctionType and {"registry", "dispatch", "_clear_cache"} <= vars(value).keys()


class Finder:
    def __init__(self, code: Definitions) -> None:
        self._code = code
        self._owners: dict[int, tuple[Path, Any]] = {}
        self._loose_names: set[str] = set()
        self._deletes_items = False
        self._read_functions: set[tuple[int, int]] = set()
        self.found: dict[Patch, Any] = {}  # With the owner of each.
        self.assigned: set[Patch] = set()  # Those that the user's code assigns in so many words.
        self.native_setters: dict[str, None] = {}

    def read(self, all_facts: Iterable[bytecode.CodeNames], namespace: dict[str, Any], is_rerun: bool) -> None:
        all_facts = list(all_facts)
        aliases = {name: chain for each in all_facts for name, chain in each.aliases.items()}
        for each in all_facts:
            self._loose_names |= each.stored_attributes
            self._deletes_items = each.deletes_items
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
                names = (name for name, each in attributes_of(value).items() if name.isupper() and is_constant(each))
                self._loose_names.update(names)

    def finish(self) -> None:
        for path, owner in list(self._owners.values()):
            for name, value in list(attributes_of(owner).items()):
                function = getattr(value, "__func__", None) if type(value) in (staticmethod, classmethod) else value
                if (is_a(function, type | FunctionType) and self._code.catalogue.is_users(function)) or (
                    name in self._loose_names and is_constant(value) and not is_dunder(name)
                ):
                    self._add(path, owner, name)

    def _path_of(self, value: Any) -> Path | None:
        if is_a(value, ModuleType):
            name = attributes_of(value).get("__name__")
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
            if name == "register" and _is_dispatcher(value) and self._code.goes_by_name(value):
                *where, own_name = [str(value.__module__), *str(value.__qualname__).split(".")]
                home = functools.reduce(getattr, where[1:], sys.modules[where[0]])
                self.found[Patch(tuple(where), own_name, DISPATCH)] = home
            installed = path is not None and self._own(path, value)
            if (not installed and not is_a(value, ModuleType)) or path == ("sys",):
                return
            if stored and position == len(attributes) - 1:
                if installed and path:
                    self.assigned.add(Patch(path, name, REPLACE))
                    is_property = not is_a(value, type) and hasattr(type(lookup(type(value), name)), "__set__")
                    self._add(path, value, name, PROPERTY if is_property else REPLACE)
                return
            owner, value = value, lookup(value, name)
            if value is ABSENT or is_dunder(name):
                return
            if installed and path and is_a(value, dict | list | set):
                rest = attributes[position + 1 :]
                removes = rest[0] in _REMOVING_METHODS if rest else self._deletes_items
                self._add(path, owner, name, MERGE_AND_REMOVE if removes else MERGE)
                return
            own_path = self._path_of(value) if is_a(value, ModuleType | type) else None
            path = own_path or (path and (*path, name))
        if path and not is_a(value, FunctionType | BuiltinFunctionType):
            self._own(path, value)
        self._called(value, owner, is_rerun)

    def _called(self, value: Any, owner: Any, is_rerun: bool, is_helper: bool = False) -> None:
        """`is_helper` is true for a function that a library's setter calls."""
        if is_a(value, BuiltinFunctionType):
            full_name = f"{value.__module__}.{value.__name__}"
            if full_name in _NATIVE_REGISTRIES:
                self._add(("sqlite3",), sys.modules["sqlite3"], _NATIVE_REGISTRIES[full_name], MERGE)
            elif full_name in _NATIVE_SETTERS and not is_rerun:
                self.native_setters[_NATIVE_SETTERS[full_name]] = None
        function = value.__func__ if type(value) in (staticmethod, classmethod) else value
        if type(function) is not FunctionType or (id(function), id(owner)) in self._read_functions:
            return
        self._read_functions.add((id(function), id(owner)))
        module = self._code.catalogue.name_of(function.__globals__)
        if module is None or _is_process_bound((module,)) or self._code.catalogue.kind(module) is not Kind.INSTALLED:
            return
        found, home = bytecode.of(function.__code__), sys.modules[module]
        # A function that tests a flag and sets it is initialising something, and the host must do that itself.
        for name in () if is_helper else (found.stored_globals - found.loaded_globals) | found.set_globals:
            self._add((module,), home, name, only_settings=True)
        holders: list[tuple[Path, Any, set[str]]] = [((module,), home, found.globals)]
        if not is_a(owner, ModuleType) and id(owner) in self._owners:
            holders.append((*self._owners[id(owner)], found.attributes))
        is_setter = is_setter_name(function.__name__) or is_helper
        if is_setter:
            self._follow_setter(function, is_rerun, is_helper)
        for path, holder, names in holders if found.mutates or is_setter else ():
            for name in (name for name in names if "cache" not in name.lower()):
                part = lookup(holder, name)
                is_own_object = is_setter and package_of(type(part)) == package_of(function) and not callable(part)
                if is_a(part, dict | list | set) or (is_own_object and attributes_of(part)):
                    self._add(path, holder, name, MERGE)
                elif is_setter and is_a(part, threading.local):
                    for key in vars(part):
                        self._add((*path, name), part, key, THREAD_LOCAL)
                elif (
                    is_setter
                    and not is_helper
                    and type(part) is FunctionType
                    and part.__globals__ is function.__globals__
                ):
                    self._called(part, holder, is_rerun, is_helper=True)

    def _follow_setter(self, function: FunctionType, is_rerun: bool, is_helper: bool) -> None:
        """Finds the tables that it reaches through a class of its package, as in `Base._entries[name] = entry`."""
        for chain in bytecode.of(function.__code__).chains:
            owner = function.__globals__.get(chain.root) if isinstance(chain.root, str) and chain.attributes else None
            if is_a(owner, type) and package_of(owner) == package_of(function) and (path := self._path_of(owner)):
                name = chain.attributes[0]
                if is_a(part := lookup(owner, name), dict | list | set) and "cache" not in name.lower():
                    self._add(path, owner, name, MERGE)
                elif not is_helper and is_setter_name(name) and self._own(path, owner):
                    self._called(part, owner, is_rerun, is_helper=True)

    def _add(self, path: Path, owner: Any, name: str, how: str = REPLACE, only_settings: bool = False) -> None:
        value = lookup(owner, name)
        function = is_a(value, type | FunctionType) and self._code.catalogue.is_users(value)
        if _is_process_bound((*path, name)) and not function:
            return
        if only_settings and not (is_constant(value) or callable(value) or is_a(value, dict | list)):
            return
        if how == REPLACE or not is_dunder(name):
            self.found[Patch(path, name, how)] = owner
