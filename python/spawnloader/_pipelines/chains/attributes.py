"""Remembers a transform's attributes, since programs change them between samples."""

from typing import Any

import numpy as np
import torch

from spawnloader._compat import vision_internals
from spawnloader._pipelines.libraries import translation

_ARRAYS = (torch.Tensor, np.ndarray)
_LARGEST_ARRAY = 64
_HOLD_CHILDREN = ("transforms", "_modules")


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(each) for key, each in value.items()}
    return type(value)(map(_copy, value)) if type(value) in (list, tuple, set) else value


def _contents(array: Any) -> Any:
    if not isinstance(array, _ARRAYS):
        return None
    return array.dtype, array.tolist() if array.ndim == 1 and array.shape[0] <= _LARGEST_ARRAY else _flat(array)


def _flat(array: Any) -> Any:
    # A larger array is not among the arguments that have a native form, so its values do not matter.
    return array.shape, array.reshape(-1)[:_LARGEST_ARRAY].tolist()


class Attributes:
    def __init__(self, transform: Any) -> None:
        self._type = type(transform)
        self._attributes: dict[str, Any] | None = None
        self._children: list[Attributes] | None = None
        if not (name := translation.name_of(transform)):
            return
        attributes = vars(transform)
        self._arrays = [key for key, value in attributes.items() if isinstance(value, _ARRAYS)]
        if name in translation.CONTAINERS:
            self._children = [Attributes(each) for each in vision_internals.children_of(transform) or ()]
        self._attributes = _copy(self._comparable(attributes))

    def _comparable(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if self._children is not None:
            return attributes | dict.fromkeys(_HOLD_CHILDREN)
        return attributes | {key: _contents(attributes[key]) for key in self._arrays} if self._arrays else attributes

    def hold_for(self, transform: Any) -> bool:
        if type(transform) is not self._type:
            return False
        if self._attributes is None:
            return True
        try:
            if self._comparable(vars(transform)) != self._attributes:
                return False
        except Exception:  # An attribute has gone, or has become an array.
            return False
        if self._children is None:
            return True
        children = vision_internals.children_of(transform) or ()
        return len(children) == len(self._children) and all(map(Attributes.hold_for, self._children, children))
