"""A change that the user's code made in an installed package, and how a host makes it and takes it back."""

from typing import Any, NamedTuple

from spawnloader._core.import_hooks import when_imported
from spawnloader._transfer import rebuild, undo

Path = tuple[str, ...]  # A module's name, then attributes.


class Patch(NamedTuple):
    path: Path
    name: str
    merge: bool  # The value is a container that others hold too, so its items travel.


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
    comparable = callable(old) or any("__eq__" in vars(kind) for kind in type(old).__mro__[:-1])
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
