"""Describes torchvision's transforms in a way that is the same for their copies in a host without torch."""

import enum
from typing import Any

from spawnloader._core.introspection import is_constant
from spawnloader._tensors import torchvision_copy


class NotPlainError(Exception):
    pass


def describe(value: Any, found: list[Any]) -> Any:
    """Adds the transforms inside the value to `found`. Raises `NotPlainError` if it holds anything unusual."""
    kind = type(value)
    if is_constant(value) or isinstance(value, enum.Enum):
        return repr(value)
    if kind in (list, tuple):
        return kind.__name__, *(describe(each, found) for each in value)
    if isinstance(value, dict | set) and not value:  # Such as a module's hooks.
        return ()
    if kind.__module__ not in torchvision_copy.MODULES:
        raise NotPlainError
    found.append(value)
    return kind.__name__, *((name, describe(each, found)) for name, each in vars(value).items())


def leading(transforms: Any, found: list[Any]) -> list[Any]:
    """The descriptions of the transforms before the first that has none."""
    descriptions = []
    for each in transforms:
        try:
            descriptions.append(describe(each, found))
        except (NotPlainError, RecursionError):
            break
    return descriptions
