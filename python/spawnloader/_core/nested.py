"""Replaces the tensors in a batch of any structure, and keeps the classes of its containers."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
import torch

_ATOMS = (str, bytes, int, float, type(None), type, Enum, ModuleType)


def replace(batch: Any, change: Callable[[Any], Any]) -> Any:
    """Calls `change` on each tensor, array and object with a `to` method. Only what holds a changed one is copied."""
    done: dict[int, tuple[Any, Any]] = {}

    def visit(value: Any) -> Any:
        if isinstance(value, _ATOMS):
            return value
        if id(value) not in done:
            done[id(value)] = value, value  # A cycle that leads back here finds this entry, and stops.
            done[id(value)] = value, _rebuilt(value, visit, change)
        return done[id(value)][1]

    try:
        return visit(batch)
    finally:
        # `visit` refers to itself, and would keep the batch until the next collection.
        done.clear()
        change = _nothing


def _nothing(leaf: Any) -> Any:
    return leaf


def to_device(batch: Any, device: torch.device) -> Any:
    return replace(batch, lambda leaf: leaf if isinstance(leaf, np.ndarray) else leaf.to(device))


def _rebuilt(value: Any, visit: Callable[[Any], Any], change: Callable[[Any], Any]) -> Any:
    kind: Any = type(value)
    if isinstance(value, torch.Tensor | np.ndarray) or (hasattr(kind, "to") and not isinstance(value, Mapping)):
        return change(value)
    parts: dict[Any, Any]
    if isinstance(value, Mapping):
        parts = dict(value.items())
    elif isinstance(value, tuple | MutableSequence) and not isinstance(value, bytearray):
        parts = dict(enumerate(value))
    else:
        parts = _attributes(value)
    changed = {key: new for key, part in parts.items() if (new := visit(part)) is not part}
    if not changed:
        return value
    if isinstance(value, tuple):
        items = (parts | changed).values()
        return kind(*items) if hasattr(value, "_fields") else kind(items)
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return kind(parts | changed)
    clone: Any = copy.copy(value)
    for key, part in changed.items():
        if issubclass(kind, MutableMapping | MutableSequence):
            clone[key] = part
        else:
            object.__setattr__(clone, key, part)
    return clone


def _attributes(value: Any) -> dict[str, Any]:
    if callable(value) and not dataclasses.is_dataclass(value):
        return {}
    slots = (
        name
        for kind in type(value).__mro__
        for name, each in vars(kind).items()
        if type(each).__name__ == "member_descriptor"
    )
    return {name: getattr(value, name) for name in slots if hasattr(value, name)} | getattr(value, "__dict__", {})
