"""Finds what the user's code may have changed in installed packages.

A plain comparison with a fresh import also finds caches, flags and C addresses. So this follows what the user's code
names: attributes that it assigns, containers that it touches, and what the functions that it calls assign.
"""

import contextlib
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from spawnloader._carry import facts, rebuild, sources, undo
from spawnloader._carry.definitions import Definitions, found_by_name, is_a, is_constant, is_dunder
from spawnloader._carry.sources import Kind
from spawnloader._imports import when_imported

# Their state describes one process. Only a function that the user put there travels.
_PROCESS_BOUND = tuple(
    f"{name}."
    for name in [
        "IPython",
        "_pytest",
        "asyncio",
        "atexit",
        "concurrent",
        "gc",
        "importlib",
        "ipykernel",
        "linecache",
        "logging",
        "multiprocessing",
        "os",
        "posix",
        "nt",
        "pytest",
        "re",
        "signal",
        "site",
        "spawnloader",
        "subprocess",
        "threading",
        "torch._dynamo",
        "torch.accelerator",
        "torch.cuda",
        "torch.distributed",
        "torch.multiprocessing",
        "torch.utils.data._utils.worker",
        "typing",
        "warnings",
        "weakref",
    ]
)
# Native functions whose effect cannot be read back, and so cannot be carried.
_NATIVE_SETTERS = {
    "_codecs.register": "codecs.register",
    "_codecs.register_error": "codecs.register_error",
    "_sqlite3.register_adapter": "sqlite3.register_adapter",
    "torch.set_flush_denormal": "torch.set_flush_denormal",
}

Path = tuple[str, ...]  # A module's name, then attributes.


class Patch(NamedTuple):
    path: Path
    name: str
    merge: bool  # The value is a container that others hold too, so its items travel.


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

    def read(self, all_facts: Iterable[facts.Facts], namespace: dict[str, Any], is_rerun: bool) -> None:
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
        if is_a(value, BuiltinFunctionType) and not is_rerun:
            if name := _NATIVE_SETTERS.get(f"{value.__module__}.{value.__name__}"):
                self.native_setters[name] = None
        function = value.__func__ if type(value) in (staticmethod, classmethod) else value
        if type(function) is not FunctionType or (id(function), id(owner)) in self._read_functions:
            return
        self._read_functions.add((id(function), id(owner)))
        module = self._code.catalogue.name_of(function.__globals__)
        if module is None or _is_process_bound((module,)) or self._code.catalogue.kind(module) is not Kind.INSTALLED:
            return
        found, home = facts.of(function.__code__), sys.modules[module]
        # A function that tests a flag and sets it is initialising something, and the host must do that itself.
        for name in (found.stored_globals - found.loaded_globals) | found.set_globals:
            self._add((module,), home, name, only_settings=True)
        holders = [((module,), home, found.globals)]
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


def _resolve(path: Path) -> Any:
    owner = rebuild.module_named(path[0])
    for name in path[1:]:
        owner = getattr(owner, name)
    return owner


def apply(patch: Patch, values: list[Any]) -> None:
    """In the host. With no value, it only makes sure that a worker's change to the attribute is taken back."""
    undo.later(when_imported(patch.path[0], lambda: _apply_now(patch, values)))


def _apply_now(patch: Patch, values: list[Any]) -> None:
    try:
        owner = _resolve(patch.path)
        container = getattr(owner, patch.name) if patch.merge else vars(owner)
    except (ImportError, AttributeError, TypeError):
        return  # The trainer made it at run time, and the host has nothing to patch.
    if patch.merge:
        _merge(container, values[0])
    elif values:
        undo.replace(owner, patch.name, values[0])
    else:
        undo.preserve(owner, patch.name)


def _differs(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is not new
    if isinstance(old, tuple | list) and len(old) == len(new):
        return any(map(_differs, old, new))
    # Two instances that cannot be compared are taken for the package's own, made twice.
    comparable = callable(old) or type(old).__eq__ is not object.__eq__
    return comparable and (old == new) is not True


def _merge(container: Any, items: Any) -> None:
    """Only adds and replaces: what else the host has, its own imports have registered, and would not again."""
    if isinstance(container, dict):
        changed = {
            key: item for key, item in items.items() if key not in container or _differs(dict.get(container, key), item)
        }
        before = {key: dict.__getitem__(container, key) for key in changed if key in container}
        undo.later(lambda: _take_back(container, changed, before))
        setter = dict.__setitem__ if type(container).__module__ != "collections" else type(container).__setitem__
        for key, item in changed.items():
            setter(container, key, item)
        return
    new = (
        [item for item in items if all(_differs(old, item) for old in container)]
        if isinstance(container, list)
        else list(items - container)
    )
    if isinstance(container, set):
        container.update(new)
        undo.later(lambda: container.difference_update(new))
        return
    for position, item in enumerate(items):
        if any(item is each for each in new):
            container.insert(position, item)
    undo.later(
        lambda: container.__setitem__(slice(None), [old for old in container if not any(old is each for each in new)])
    )


def _take_back(container: dict[Any, Any], changed: dict[Any, Any], before: dict[Any, Any]) -> None:
    kind = type(container) if type(container).__module__ == "collections" else dict
    for key in changed:
        if key in before:
            kind.__setitem__(container, key, before[key])
        elif key in container:
            kind.__delitem__(container, key)


def items_of(container: Any) -> Any:
    return (
        dict(dict.items(container))
        if isinstance(container, dict)
        else (set if isinstance(container, set) else list)(container)
    )
