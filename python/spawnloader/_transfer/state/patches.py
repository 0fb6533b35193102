"""A change that the user's code made in an installed package, and how a host makes it and takes it back."""

import contextlib
import copyreg
import functools
import gc
import pickle
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from spawnloader._core.import_hooks import when_imported
from spawnloader._core.introspection import attributes_of, is_a, lookup, package_of
from spawnloader._transfer import undo
from spawnloader._transfer.code import deferred, sources
from spawnloader._transfer.state import serving_thread

Path = tuple[str, ...]  # A module's name, then attributes.
REPLACE = "replace"
# Others hold these values too, so their contents travel. Merging keeps what only the host has, because its own imports
# have registered that, and would not again.
MERGE = "merge"
MERGE_AND_REMOVE = "merge and remove"
DISPATCH = "dispatch"  # The cases of a functools.singledispatch function.
PROPERTY = "property"  # A descriptor keeps the value elsewhere, often in native code.
THREAD_LOCAL = "thread-local"
_DEEPEST_COMPARISON = 4


class Patch(NamedTuple):
    path: Path
    name: str
    how: str


def values_of(patch: Patch, owner: Any) -> list[Any]:
    """In the trainer: the value to send, or none if the owner has no such attribute of its own."""
    if patch.how in (PROPERTY, THREAD_LOCAL):
        return _readable(owner, patch.name)
    value = lookup(owner, patch.name)
    if patch.how == DISPATCH:
        return [dict(value.registry)]
    if patch.how == REPLACE:
        return [value] if patch.name in attributes_of(owner) else []
    if value is copyreg.dispatch_table:  # A package's entries for its own types come with its import.
        return [{kind: each for kind, each in value.items() if not _is_own_entry(kind, each)}]
    if is_a(value, dict):
        return [dict(dict.items(value))]
    return [set(value) if is_a(value, set) else list(value) if is_a(value, list) else value]


def _readable(owner: Any, name: str) -> list[Any]:
    """A getter may refuse, as torch's do once its old and new settings disagree."""
    with contextlib.suppress(Exception):
        return [getattr(owner, name)]
    return []


def _is_own_entry(kind: type, function: Any) -> bool:
    packages = package_of(kind), package_of(function)
    return packages[1] == "copyreg" or (packages[0] == packages[1] and not sources.Catalogue().is_users(kind))


def apply(patch: Patch, values: list[Any] | bytes) -> None:
    """In the host. With no value, it only makes sure that a worker's change to the attribute is taken back."""
    if isinstance(values, bytes):  # The value may need all of its package, so it waits for the end of that import.
        undo.later(when_imported(patch.path[0].partition(".")[0], lambda: None))
    undo.later(when_imported(patch.path[0], lambda: _apply_now(patch, values)))


def _apply_now(patch: Patch, values: list[Any] | bytes) -> None:
    try:
        owner = functools.reduce(getattr, patch.path[1:], deferred.module_named(patch.path[0]))
        target = vars(owner) if patch.how in (REPLACE, PROPERTY, THREAD_LOCAL) else getattr(owner, patch.name)
    except (ImportError, AttributeError, TypeError):
        return  # The trainer made it at run time, and the host has nothing to patch.
    if isinstance(values, bytes):
        pickled, package = values, patch.path[0].partition(".")[0]
        undo.later(when_imported(package, lambda: _apply_now(patch, pickle.loads(pickled)), wait_for_import=True))
    elif not values:
        undo.preserve(owner, patch.name)
    elif patch.how == DISPATCH:
        _register_cases(target, values[0])
    elif patch.how == PROPERTY:
        _set_property(owner, patch.name, values[0])
    elif patch.how == THREAD_LOCAL:
        serving_thread.run(lambda: undo.replace(owner, patch.name, values[0]))
    elif patch.how == REPLACE:
        undo.replace(owner, patch.name, values[0])
    else:
        is_kept = functools.partial(_may_be_registered_by_an_import, patch.path[0], frozenset(sys.modules))
        if not _merge(target, values[0], patch.how == MERGE_AND_REMOVE, is_kept):
            undo.replace(owner, patch.name, values[0])


def _set_property(owner: Any, name: str, value: Any) -> None:
    for before in _readable(owner, name):
        if _differs(before, value):
            setattr(owner, name, value)
            undo.later(functools.partial(setattr, owner, name, before))


def _may_be_registered_by_an_import(module: str, imported_before: frozenset[str], item: Any) -> bool:
    """A plugin that was imported after the merge has found its entries there. It will not add them again."""
    parts, catalogue = item if type(item) is tuple else (item,), sources.Catalogue()
    if any(is_a(each, type | FunctionType) and catalogue.is_users(each) for each in parts):
        return False
    return any(
        each is sys.modules[module]
        for name in sys.modules.keys() - imported_before
        if catalogue.kind(name) is sources.Kind.INSTALLED
        for each in attributes_of(sys.modules[name]).values()
    )


def _register_cases(function: Any, cases: dict[type, Any]) -> None:
    [registry] = gc.get_referents(function.registry)
    undo.later(function._clear_cache)
    _merge(registry, cases, False)
    function._clear_cache()


def _differs(old: Any, new: Any, depth: int = 0) -> bool:
    if old is new or type(old) is not type(new):
        return old is not new
    if depth > _DEEPEST_COMPARISON:
        return False
    if isinstance(old, tuple | list) and len(old) == len(new):
        return any(_differs(*pair, depth + 1) for pair in zip(old, new, strict=True))
    if type(old) is dict:
        return old.keys() != new.keys() or any(_differs(old[key], new[key], depth + 1) for key in old)
    if is_a(old, type | ModuleType) or hasattr(old, "__code__"):
        return True
    if any("__eq__" in vars(kind) for kind in type(old).__mro__[:-1]):
        return (old == new) is not True
    # The package may have made the same object in both processes, and its own is then kept.
    return _differs(attributes_of(old), attributes_of(new), depth + 1) if attributes_of(old) else callable(old)


def _merge(target: Any, contents: Any, removes: bool, is_kept: Callable[[Any], bool] = lambda _: False) -> bool:
    """Returns False if the host's value is of another kind. Undoing leaves the new items for which `is_kept` holds."""
    if isinstance(target, dict) and type(contents) is dict:
        # Behind the back of a subclass's checks, which ran in the trainer.
        kind: Any = type(target) if type(target).__module__ == "collections" else dict
        changed = {
            key: item for key, item in contents.items() if key not in target or _differs(dict.get(target, key), item)
        }
        removed = target.keys() - contents.keys() if removes else set()
        before = {key: dict.__getitem__(target, key) for key in (*changed, *removed) if key in target}
        new = changed.keys() - before.keys()
        undo.later(lambda: _update(kind, target, before, {key for key in new if not is_kept(changed[key])}))
        _update(kind, target, changed, removed)
    elif isinstance(target, set) and type(contents) is set:
        added, gone = contents - target, target - contents if removes else set()
        target ^= added | gone
        undo.later(lambda: target.symmetric_difference_update(gone | {each for each in added if not is_kept(each)}))
    elif isinstance(target, list) and type(contents) is list:
        _merge_list(target, contents, removes, is_kept)
    elif type(target) is type(contents) and (attributes := attributes_of(target)):
        for name, value in attributes_of(contents).items():
            if _differs(attributes.get(name), value) and not _merge(attributes.get(name), value, removes):
                undo.replace(target, name, value)
    else:
        return False
    return True


def _update(kind: Any, target: dict[Any, Any], items: dict[Any, Any], removed: Any) -> None:
    for key in removed & target.keys():
        kind.__delitem__(target, key)
    for key, item in items.items():
        kind.__setitem__(target, key, item)


def _merge_list(target: list[Any], items: list[Any], removes: bool, is_kept: Callable[[Any], bool]) -> None:
    if removes:
        undo.later(functools.partial(target.__setitem__, slice(None), list(target)))
        target[:] = items
        return
    new = {
        id(item): (position, item) for position, item in enumerate(items) if all(_differs(old, item) for old in target)
    }
    for position, item in new.values():
        target.insert(position, item)
    undo.later(lambda: target.__setitem__(slice(None), [old for old in target if id(old) not in new or is_kept(old)]))
