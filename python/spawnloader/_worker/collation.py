"""Default collation in a worker. It imports torch only for samples that need it."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from spawnloader import _native
from spawnloader._batch import decoder
from spawnloader._core.pickling import Call
from spawnloader._tensors import promotion
from spawnloader._tensors.operations import views
from spawnloader._tensors.tensor import Tensor
from spawnloader._tensors.values import Size
from spawnloader._transfer.imports import deferred

_ATOMS = (type(None), bool, int, float, str, bytes)
_DEEPEST = 16


class DefaultCollation:
    """Takes the place of `default_collate` or `default_convert`, which may be a stand-in still."""

    def __init__(self, session: _native.Session, stock: Any, is_batched: bool) -> None:
        self._session, self._stock, self._is_batched = session, stock, is_batched
        self._types = _native.ColumnTypes(np.ndarray, np.generic, Tensor)
        self.with_torch: Callable[[Any], Any] | None = None  # The session sets it when torch is imported.

    def __call__(self, samples: Any) -> Any:
        if self.with_torch:
            return self.with_torch(samples if promotion.torch is None else promotion.real(samples))
        if "torch" not in sys.modules:
            if self._is_batched:
                result = self._session.collate(samples, self._types, decoder.LEAF)
                if result is None:
                    result = self._session.collate(_contiguous(samples), self._types, decoder.LEAF)
            else:
                result = Call(decoder.convert, samples) if _is_plain(samples) else None
            if result is not None:
                return result
        stock = deferred.resolved(self._stock)  # If this imports torch, the session sets `with_torch`.
        return (self.with_torch or stock)(samples)


def _contiguous(value: Any, depth: int = 0) -> Any:
    """Stacking makes each array contiguous anyway. One with negative strides is left for torch to refuse."""
    kind = type(value)
    if kind is np.ndarray:
        return value.copy() if not value.flags.c_contiguous and min(value.strides) >= 0 else value
    if kind is Tensor:
        return views.contiguous(value)
    if depth > _DEEPEST or kind not in (list, tuple, dict):
        return value
    if kind is dict:
        return {key: _contiguous(each, depth + 1) for key, each in value.items()}
    return kind(_contiguous(each, depth + 1) for each in value)


def _is_plain(value: Any, depth: int = 0) -> bool:
    """Whether converting it in the trainer gives what converting it here would."""
    kind = type(value)
    if kind is np.ndarray or issubclass(kind, np.generic):
        return bool(
            value.dtype.kind in "biuf"
            and value.dtype.isnative
            and value.flags.c_contiguous
            and (value.flags.writeable or kind is not np.ndarray)
        )
    if kind in (list, tuple, dict, Size) or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return depth < _DEEPEST and all(
            _is_plain(each, depth + 1) for each in (value.values() if kind is dict else value)
        )
    return kind in _ATOMS or kind is Tensor
