"""Makes `default_collate` write into leased blocks, also when a user's `collate_fn` calls it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from spawnloader import _native
from spawnloader._batch import decoder
from spawnloader._batch.tensors import PORTABLE
from spawnloader._compat import torch_internals

_TYPES = _native.ColumnTypes(np.ndarray, np.generic)
_PLAIN = (tuple, list, dict, str, bool, int, float, torch.Tensor, np.ndarray, np.generic)


class Collation:
    """Replaces stock's collators, apart from those that the user has replaced, until `close` is called."""

    def __init__(self, session: _native.Session) -> None:
        self._session = session
        stock = torch_internals.stock_collators
        self._ours = stock | {torch.Tensor: self._tensors}
        if torch_internals.default_device() == "cpu":
            self._ours |= {kind: self._first_natively(kind) for kind in stock if kind not in (torch.Tensor, str)}
        self._checked: dict[Any, Any] = {}
        self._is_ordinary = False
        self._before = before = dict(torch_internals.collators)
        torch_internals.collators.update({kind: self._ours[kind] for kind in stock if before.get(kind) is stock[kind]})

    def close(self) -> None:
        """Puts stock's collators back."""
        _put_back(self._before)

    def into_leaves(self, default_collate: Callable[[Any], Any], samples: Any) -> Any:
        """Collates a batch that goes straight to the trainer. The result may hold placeholders for its leaves."""
        if torch_internals.collators != self._checked:
            self._checked = dict(torch_internals.collators)
            self._is_ordinary = torch_internals.default_device() == "cpu" and _only_adds_other_classes(
                self._checked, self._ours
            )
        if self._is_ordinary and torch_internals.collates_by_its_table():
            structure = self._session.collate(samples, _TYPES, decoder.LEAF)
            if structure is not None:
                return structure
        self._session.discard_leaves()
        return default_collate(samples)

    def _first_natively(self, kind: Any) -> Callable[..., Any]:
        def collate(batch: Any, *, collate_fn_map: Any = None) -> Any:
            # Stock passes arrays on to the collator of tensors, which may be the user's.
            is_users = kind is np.ndarray and collate_fn_map.get(torch.Tensor) is not self._ours[torch.Tensor]
            out = self._session.stack(batch, _TYPES) if isinstance(batch[0], kind) and not is_users else None
            return torch_internals.stock_collators[kind](batch, collate_fn_map=collate_fn_map) if out is None else out

        return collate

    def _tensors(self, batch: Any, *, collate_fn_map: Any = None) -> Any:
        if (out := self._session.stack(batch, _TYPES)) is not None:
            return out
        first = batch[0]
        if not torch_internals.is_plain(first):
            refused = first.is_nested or first.layout is not torch.strided
            return torch_internals.stock_collators[torch.Tensor](batch) if refused else torch.stack(batch)
        # Always with out=, as in a stock worker: the batch is contiguous and has the first sample's dtype.
        if type(first) is torch.Tensor and first.dtype in PORTABLE and not first.requires_grad:
            out = self._session.empty_stack(first.resolve_conj() if first.is_conj() else first, len(batch))
        else:
            out = _empty_stack_of_any(self._session, first, len(batch))
        return torch.stack(batch, 0, out=out)


def is_stock() -> bool:
    """Whether `default_collate` treats numbers, arrays and plain containers as torch made it to."""
    has_stock_table = _only_adds_other_classes(torch_internals.collators, torch_internals.stock_collators)
    return has_stock_table and torch_internals.collates_by_its_table() and torch_internals.default_device() != "meta"


def _put_back(before: dict[Any, Any]) -> None:
    """Keeps collators of other classes, because a package registers them only once, when it is imported."""
    for key in filter(_claims_plain_samples, torch_internals.collators.keys() - before.keys()):
        del torch_internals.collators[key]
    torch_internals.collators.update(before)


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
    out = torch_internals.tensor_over(storage, first.dtype, 0, shape, torch.empty(shape, device="meta").stride())
    return out if type(first) is torch.Tensor else torch_internals.like(first, out)
