"""Guesses whether a loader's hosts will import torch, so that new ones can do so while they wait.

A wrong "no" costs time and a wrong "yes" costs memory, so only a use that no branch can skip counts.
"""

import hashlib
import itertools
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from spawnloader._compat import torch_names
from spawnloader._core import bytecode
from spawnloader._core.introspection import attributes_of, is_a, lookup, package_of
from spawnloader._transfer import object_paths
from spawnloader._transfer.send import light_tensors

SAMPLE_METHODS = ("__getitem__", "__getitems__", "__iter__", "__call__")
_MOST_OBJECTS = 200
_LONGEST_SWITCH = 16  # A string such as "train" or "cv2" may choose a branch.


def _reached(roots: list[Any]) -> Iterator[Any]:
    is_short = lambda value: not (is_a(value, list) and len(value) > _MOST_OBJECTS)  # noqa: E731
    nodes = itertools.islice(object_paths.walk([("", each) for each in roots], is_short), _MOST_OBJECTS)
    return (node.value for node in nodes if not is_a(node.value, ModuleType | type))


def _users_functions(value: Any) -> Iterator[FunctionType]:
    """Those by which the object takes part in a sample."""
    for function in [value] if type(value) is FunctionType else [lookup(type(value), name) for name in SAMPLE_METHODS]:
        if type(function) is FunctionType and not package_of(function).startswith("torch"):
            yield function


def for_objects(dataset: Any, collate_fn: Any) -> list[str]:
    modules: dict[str, None] = {}
    for value in _reached([dataset, *([] if package_of(collate_fn) == "torch" else [collate_fn])]):
        kind = type(value)
        if package_of(kind).startswith("torch") and f"{kind.__module__}.{kind.__name__}" not in torch_names.EARLY_NAMES:
            modules |= {"torch": None, package_of(kind): None}
        if any(map(_always_uses_torch, _users_functions(value))):
            modules["torch"] = None
    return [] if modules and light_tensors.are_likely([dataset, collate_fn]) else list(modules)


def signature_of(*roots: Any) -> str:
    """It is the same in two runs whose datasets have the same classes, code and switches, whatever their data."""
    parts = set()
    for value in _reached(list(roots)):
        parts.add(type(value).__qualname__)
        parts.update(repr((each.__code__.co_names, each.__code__.co_code)) for each in _users_functions(value))
        for name, item in itertools.islice(attributes_of(value).items(), _MOST_OBJECTS):
            if type(item) is bool or (type(item) is str and len(item) <= _LONGEST_SWITCH and item.isidentifier()):
                parts.add(f"{name}={item}")
    return hashlib.sha256(ascii(sorted(parts)).encode()).hexdigest()[:32]


def _is_of_torch(namespace: dict[str, Any], name: str) -> bool:
    value: Any = namespace.get(name)
    if is_a(value, ModuleType):
        return str(value.__name__).startswith("torch")
    return (
        is_a(value, type | FunctionType)
        and package_of(value).startswith("torch")
        and value.__name__ != "get_worker_info"
    )


def _always_uses_torch(function: FunctionType) -> bool:
    chains = (each.value for each in bytecode.steps_of(function.__code__) if each.name == "CHAIN")
    roots = (each.root for each in chains if each.is_certain and "get_worker_info" not in each.attributes)
    return any(_is_of_torch(function.__globals__, name) for name in roots)
