"""Lists what a plan holds, with paths and sizes. Only explain() needs this, so an iterator does not pay for it."""

import sys
from typing import NamedTuple

from spawnloader._core.messages import UserObjects
from spawnloader._transfer import object_paths, registry
from spawnloader._transfer.plan import Item, LeftObject
from spawnloader._transfer.send.payload import DatasetPayload


class Inventory(NamedTuple):
    items: list[Item]
    settings: list[str]
    run_again: dict[str, list[int]]  # For each file, the lines at which such a statement starts.
    deferred: list[str]
    notices: list[str]
    no_light_tensors: str  # Why hosts may not use them, or "".


def take(objects: UserObjects, is_light: bool, served: set[str]) -> Inventory:
    """`served` holds the paths of the objects that workers are known to have called."""
    payload = DatasetPayload(objects, 1, is_light, lists_reducers=True)
    size = payload.plan.program.length + sum(each.program.length for each in payload.plan.bulk)
    whole = Item(
        "dataset", type(objects.dataset).__qualname__, "pickled", size, "and everything that has no line of its own"
    )
    remade = {id(value) for value, _ in payload.remade}
    left = [
        _left_item(about, id(value) in remade, served)
        for value, about in zip(payload.left, payload.plan.left, strict=True)
    ]
    settings = [
        *("sys.path", "directory", "environment", "warning filters", "log levels"),
        *(f"{name}'s modes" for name in payload.plan.modes.native if name not in sys.stdlib_module_names),
        *(f"{getattr(get, '__qualname__', get)}()" for get, _ in registry.states),
    ]
    run_again: dict[str, list[int]] = {}
    for call in payload.calls:
        if call.function is not None:
            run_again.setdefault(call.path, []).append(call.line)
    items = [whole, *left, *_reduced_items(payload)]
    return Inventory(
        items,
        settings,
        run_again,
        sorted(payload.code.deferred),
        payload.context.notices,
        payload.light_tensors.refused,
    )


def _left_item(about: LeftObject, is_remade: bool, served: set[str]) -> Item:
    how = "made by the top level" if is_remade else "left behind"
    return Item(
        about.path, about.type_name, "served by the trainer" if about.path in served else how, None, about.reason
    )


def _reduced_items(payload: DatasetPayload) -> list[Item]:
    """The outermost objects only, largest first. What a reducer has made for the program has no path."""
    reduced = payload.reduced or {}
    nodes = object_paths.find(payload.code.roots.items(), reduced, lambda value: id(value) not in reduced)
    held_back = {id(each.tensor) for each in payload.context.on_request}
    items = []
    for key, node in nodes.items():
        value, entry = reduced[key]
        size = getattr(value, "nbytes", None) if entry.how == "shared" else None
        how = "sent when used" if key in held_back else entry.how
        items.append(
            Item(node.path(), type(value).__qualname__, how, size if isinstance(size, int) else None, entry.note)
        )
    return sorted(items, key=lambda each: (each.size is not None, -(each.size or 0)))
