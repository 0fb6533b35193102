"""Lists what a plan holds, with paths and sizes. Only explain() needs this, so an iterator does not pay for it."""

import sys
from typing import Any, NamedTuple

from spawnloader._core.messages import UserObjects
from spawnloader._transfer import object_paths, payload, registry, snapshots
from spawnloader._transfer.code import top_level
from spawnloader._transfer.packing import Packing
from spawnloader._transfer.plan import Code, Item, LeftObject


class Inventory(NamedTuple):
    items: list[Item]
    settings: list[str]
    run_again: dict[str, list[int]]  # For each file, the lines at which such a statement starts.
    deferred: list[str]
    notices: list[str]


def take(objects: UserObjects, is_light: bool, served: set[str]) -> Inventory:
    """`served` holds the paths of the objects that workers are known to have called."""
    reduced: dict[int, tuple[Any, registry.Entry]] = {}
    packing, left = payload.pack(objects, is_light, lambda value, entry: reduced.update({id(value): (value, entry)}))
    plan = payload.plan_of(packing, left, snapshots.Manifest([], [], [], False))
    pickled = Item(
        "dataset",
        type(objects.dataset).__qualname__,
        "pickled",
        packing.pickler.file.tell(),
        "and everything that has no line of its own",
    )
    items = [pickled, *(_left_item(each, served) for each in left), *_reduced_items(packing, reduced)]
    patches = dict.fromkeys(".".join((*each.path, each.name)) for each in packing.patches)
    states = (f"{getattr(get, '__qualname__', get)}()" for get, _ in registry.states)
    settings = [
        "sys.path",
        "directory",
        "environment",
        "warning filters",
        "log levels",
        *(f"{name}'s modes" for name in plan.modes.native if name not in sys.stdlib_module_names),
        *states,
        *patches,
    ]
    inventory = Inventory(items, settings, _run_again(plan.code), sorted(plan.code.deferred), packing.context.notices)
    packing.release()
    return inventory


def _left_item(about: LeftObject, served: set[str]) -> Item:
    if about.origin:
        return Item(about.path, about.type_name, "made by the top level", None, about.reason)
    how = "served by the trainer" if about.path in served else "left behind"
    return Item(about.path, about.type_name, how, None, about.reason)


def _reduced_items(packing: Packing, reduced: dict[int, tuple[Any, registry.Entry]]) -> list[Item]:
    """The outermost objects only, largest first. What a reducer has made for the pickle has no path."""
    nodes = object_paths.find(packing.roots.items(), reduced, lambda value: id(value) not in reduced)
    held_back = {id(each.tensor) for each in packing.context.on_request}
    sizes = {
        key: each.segment.size for key, each in zip(packing.context.packed, packing.context.reusable, strict=False)
    }
    items = []
    for key, node in nodes.items():
        value, entry = reduced[key]
        size = sizes.get(key) or (getattr(value, "nbytes", None) if entry.how == "shared" else None)
        how = "sent when used" if key in held_back else entry.how
        items.append(
            Item(node.path(), type(value).__qualname__, how, size if isinstance(size, int) else None, entry.note)
        )
    return sorted(items, key=lambda each: (each.size is not None, -(each.size or 0)))


def _run_again(code: Code) -> dict[str, list[int]]:
    lines = {}
    for source in (code.script, *code.modules):
        if source and source.text:
            file = top_level.parsed(source.path, source.text)
            whole, partial = file.needed(
                source is code.script, code.wanted.get(source.name, ()), code.registrations.get(source.path, {})
            )
            lines[source.path] = sorted({each.node.lineno for each in whole | partial if hasattr(each.node, "lineno")})
    return {path: numbers for path, numbers in lines.items() if numbers}
