"""Makes `default_collate` write into leased blocks, also when a user's `collate_fn` calls it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from spawnloader import _native, _results, _torch
from spawnloader._carry import undo
from spawnloader._host.tensors import PORTABLE

_TYPES = _native.ColumnTypes(np.ndarray, np.generic, torch.bool in PORTABLE)
_PLAIN = (tuple, list, dict, str, bool, int, float, torch.Tensor, np.ndarray, np.generic)


class Collation:
    """For one term of service. It replaces those of stock's collators that the user has not."""

    def __init__(self, session: _native.Session) -> None:
        self._session = session
        stock = _torch.stock_collators
        self._ours = stock | {torch.Tensor: self._tensors}
        if _torch.default_device() == "cpu":
            self._ours |= {kind: self._first_natively(kind) for kind in stock if kind not in (torch.Tensor, str)}
        self._checked: dict[Any, Any] = {}
        self._is_ordinary = False
        before = dict(_torch.collators)
        _torch.collators.update({kind: self._ours[kind] for kind in stock if before.get(kind) is stock[kind]})
        undo.later(lambda: _put_back(before))

    def into_leaves(self, default_collate: Callable[[Any], Any], samples: Any) -> Any:
        """`default_collate` for a result that goes straight to the trainer. It may hold placeholders for its leaves."""
        if _torch.collators != self._checked:
            self._checked = dict(_torch.collators)
            self._is_ordinary = _torch.default_device() == "cpu" and _only_adds_other_classes(self._checked, self._ours)
        if self._is_ordinary and _torch.collates_by_its_table():
            structure = self._session.collate(samples, _TYPES, _results.LEAF)
            if structure is not None:
                return structure
        self._session.discard_leaves()
        return default_collate(samples)

    def _first_natively(self, kind: Any) -> Callable[..., Any]:
        def collate(batch: Any, *, collate_fn_map: Any = None) -> Any:
            # Stock passes arrays on to the collator of tensors, which may be the user's.
            is_users = kind is np.ndarray and collate_fn_map.get(torch.Tensor) is not self._ours[torch.Tensor]
            out = self._session.stack(batch, _TYPES) if isinstance(batch[0], kind) and not is_users else None
            return _torch.stock_collators[kind](batch, collate_fn_map=collate_fn_map) if out is None else out

        return collate

    def _tensors(self, batch: Any, *, collate_fn_map: Any = None) -> Any:
        if (out := self._session.stack(batch, _TYPES)) is not None:
            return out
        first = batch[0]
        if not _torch.is_plain(first):
            refused = first.is_nested or first.layout is not torch.strided
            return _torch.stock_collators[torch.Tensor](batch) if refused else torch.stack(batch)
        # Always with out=, as in a stock worker: the batch is contiguous and has the first sample's dtype.
        if type(first) is torch.Tensor and first.dtype in PORTABLE and not first.requires_grad:
            out = self._session.empty_stack(first.resolve_conj() if first.is_conj() else first, len(batch))
        else:
            out = _empty_stack_of_any(self._session, first, len(batch))
        return torch.stack(batch, 0, out=out)


def _put_back(before: dict[Any, Any]) -> None:
    """Other classes stay: a package registers its own as it is imported, and would not again for the next iterator."""
    for key in filter(_claims_plain_samples, _torch.collators.keys() - before.keys()):
        del _torch.collators[key]
    _torch.collators.update(before)


def _only_adds_other_classes(table: dict[Any, Any], ours: dict[Any, Any]) -> bool:
    has_ours = all(table.get(kind) is collate for kind, collate in ours.items())
    return has_ours and not any(map(_claims_plain_samples, table.keys() - ours.keys()))


def _claims_plain_samples(key: Any) -> bool:
    """Whether a collator under this key may be given something that `Session.collate` takes apart."""
    try:
        kinds = key if isinstance(key, tuple) else (key,)
        return any(issubclass(kind, np.ndarray | np.generic) for kind in kinds) or any(
            issubclass(kind, key) for kind in _PLAIN
        )
    except TypeError:
        return True


def _empty_stack_of_any(session: _native.Session, first: torch.Tensor, count: int) -> torch.Tensor:
    shape = (count, *first.shape)
    row = torch.empty((), dtype=torch.uint8, device="cpu").expand(first.numel() * first.element_size())
    storage = session.empty_stack(row, count).untyped_storage()
    out = _torch.tensor_over(storage, first.dtype, 0, shape, torch.empty(shape, device="meta").stride())
    return out if type(first) is torch.Tensor else _torch.like(first, out)
