"""Decides, in the trainer, what becomes of the objects that do not pickle."""

import functools
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from spawnloader._core.introspection import is_a, is_constant, package_of
from spawnloader._transfer import object_paths, placeholder, registry
from spawnloader._transfer.code.sources import Catalogue
from spawnloader._transfer.object_paths import Node
from spawnloader._transfer.plan import LeftObject, Origin

_POINTER_PACKAGES = ("_cffi_backend", "cffi", "ctypes")
_POINTER_TYPES = ("PyCapsule", "SwigPyObject")
_CONTAINERS = (dict, list, tuple, set, frozenset)


class Findings(NamedTuple):
    paths: dict[int, str]
    origins: dict[int, Origin]
    # A library's wrapper stays whole, because it passes its native part to native functions.
    wrappers: set[int]


def search(
    values: list[Any],
    roots: Iterable[tuple[str, Any]],
    top_level_values: Iterable[tuple[tuple[str, str], Any]],
    catalogue: Catalogue,
) -> Findings:
    """`top_level_values` are the globals that a host could make for itself, each under its module and name."""
    ids = set(map(id, values))
    nodes = object_paths.find(roots, ids)
    wrappers = {id(wrapper) for node in nodes.values() if (wrapper := _wrapper_of(node, catalogue)) is not node.value}
    # A new iterator would start again, and a dataset's constructor is what loads the data.
    ids -= {id(each) for each in values if is_a(each, Iterator)}
    origins = {}
    for key, node in object_paths.find(top_level_values, ids, lambda value: not _is_dataset(value, catalogue)).items():
        root, *rest = (each.step for each in node.chain())
        if all(kind in (".", "[") and is_constant(name) for kind, name in rest):
            origins[key] = Origin(root[1][0], root[1][1], tuple(rest))
    return Findings({key: node.path() for key, node in nodes.items()}, origins, wrappers)


def _is_dataset(value: Any, catalogue: Catalogue) -> bool:
    kind = type(value)
    is_torchs = any(base.__module__.startswith("torch.utils.data") for base in kind.__mro__)
    return is_torchs or (
        catalogue.is_users(kind) and hasattr(kind, "__getitem__") and not issubclass(kind, _CONTAINERS)
    )


def _wrapper_of(leaf: Node, catalogue: Catalogue) -> Any:
    found = leaf.value
    node = leaf
    while (parent := node.parent) is not None:
        holder, kind = parent.value, type(parent.value)
        if kind not in _CONTAINERS:
            is_code = is_a(holder, type | FunctionType | MethodType | functools.partial)
            if (
                is_code
                or catalogue.is_users(kind)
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


def describe(value: Any, path: str, error: Exception, origin: Origin | None = None) -> LeftObject:
    kind: Any = type(value)
    return LeftObject(
        path,
        str(kind.__module__),
        kind.__qualname__,
        str(error),
        placeholder.special_methods(kind),
        not isinstance(error, registry.NotServed),
        origin,
    )
