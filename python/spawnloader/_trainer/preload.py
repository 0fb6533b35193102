"""Guesses whether a loader's hosts will import torch, so that new ones can do so while they wait.

A wrong "no" costs time and a wrong "yes" costs memory, so only a use that no branch can skip counts.
"""

import functools
import itertools
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spawnloader._compat import torch_names
from spawnloader._core.introspection import is_a, lookup, package_of
from spawnloader._transfer import object_paths
from spawnloader._transfer.send import bytecode

SAMPLE_METHODS = ("__getitem__", "__getitems__", "__iter__", "__call__")
_MOST_OBJECTS = 200


def for_objects(dataset: Any, collate_fn: Any) -> list[str]:
    modules: dict[str, None] = {}
    roots = [("", dataset), *([] if package_of(collate_fn) == "torch" else [("", collate_fn)])]
    for node in itertools.islice(
        object_paths.walk(roots, lambda value: not (is_a(value, list) and len(value) > _MOST_OBJECTS)), _MOST_OBJECTS
    ):
        value, kind = node.value, type(node.value)
        if is_a(value, ModuleType | type):
            continue
        if package_of(kind).startswith("torch") and f"{kind.__module__}.{kind.__name__}" not in torch_names.EARLY_NAMES:
            modules |= {"torch": None, package_of(kind): None}
        for function in [value] if kind is FunctionType else [lookup(kind, name) for name in SAMPLE_METHODS]:
            is_users = type(function) is FunctionType and not package_of(function).startswith("torch")
            if is_users and always_uses_torch(function.__code__, functools.partial(_is_of_torch, function.__globals__)):
                modules["torch"] = None
    return list(modules)


def _is_of_torch(namespace: dict[str, Any], name: str) -> bool:
    value: Any = namespace.get(name)
    if is_a(value, ModuleType):
        return str(value.__name__).startswith("torch")
    return (
        is_a(value, type | FunctionType)
        and package_of(value).startswith("torch")
        and value.__name__ != "get_worker_info"
    )


def always_uses_torch(code: CodeType, is_of_torch: Callable[[str], bool]) -> bool:
    used = {each.root for each in bytecode.of(code).chains if "get_worker_info" not in each.attributes}
    return any(name in used and is_of_torch(name) for name in bytecode.always_loaded(code))
