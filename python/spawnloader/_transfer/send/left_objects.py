"""Decides, in the trainer, what becomes of the objects that do not pickle."""

import functools
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from spawnloader._core.introspection import is_a, package_of
from spawnloader._transfer import modules, object_paths
from spawnloader._transfer.object_paths import Node

_POINTER_PACKAGES = ("_cffi_backend", "cffi", "ctypes")
_POINTER_TYPES = ("PyCapsule", "SwigPyObject")
_CONTAINERS = (dict, list, tuple, set, frozenset)


class Findings(NamedTuple):
    paths: dict[int, str]
    # A library's wrapper stays whole, because it passes its native part to native functions.
    wrappers: set[int]


def search(values: list[Any], roots: Iterable[tuple[str, Any]]) -> Findings:
    nodes = object_paths.find(roots, set(map(id, values)))
    wrappers = {id(wrapper) for node in nodes.values() if (wrapper := _wrapper_of(node)) is not node.value}
    return Findings({key: node.path() for key, node in nodes.items()}, wrappers)


def _wrapper_of(leaf: Node) -> Any:
    found = leaf.value
    node = leaf
    while (parent := node.parent) is not None:
        holder, kind = parent.value, type(parent.value)
        if kind not in _CONTAINERS:
            is_code = is_a(holder, type | FunctionType | MethodType | functools.partial)
            if (
                is_code
                or modules.is_users_definition(kind)
                or any(package_of(base).startswith(("torch", "multiprocessing")) for base in kind.__mro__)
            ):
                break
            packages = {package_of(base) for base in type(found).__mro__}
            is_pointer = not packages.isdisjoint(_POINTER_PACKAGES) or type(found).__name__ in _POINTER_TYPES
            is_own_part = package_of(kind) in {each.lstrip("_") for each in packages} or str(node.step[1]).startswith(
                "_"
            )
            if not (is_pointer or is_own_part) or (parent.parent is None and parent.step[1] == "dataset"):
                break
            found = holder
        node = parent
    return found
