"""Makes `default_collate` write into leased blocks, also when a user's `collate_fn` calls it."""

from typing import Any

import torch

from spawnloader import _native, _torch
from spawnloader._carry import undo
from spawnloader._result_tensors import PORTABLE


def install(session: _native.Session) -> None:
    """Replaces those of stock's entries that the user has not."""

    def collate_tensors(batch: Any, *, collate_fn_map: Any = None) -> Any:
        if (out := session.stack_tensors(batch)) is not None:
            return out
        first = batch[0]
        if not _torch.is_plain(first):
            refused = first.is_nested or first.layout is not torch.strided
            return _torch.stock_collate_tensors(batch) if refused else torch.stack(batch)
        # Always with out=, as in a stock worker: the batch is contiguous and has the first sample's dtype.
        if type(first) is torch.Tensor and first.dtype in PORTABLE and not first.requires_grad:
            out = session.empty_stack(first.resolve_conj() if first.is_conj() else first, len(batch))
        else:
            out = _empty_stack_of_any(session, first, len(batch))
        return torch.stack(batch, 0, out=out)

    def collate_arrays(batch: Any, *, collate_fn_map: Any = None) -> Any:
        first = batch[0]
        if (
            first.dtype.kind in "biufc"
            and first.flags.c_contiguous
            and collate_fn_map.get(torch.Tensor) is collate_tensors
        ):
            like = torch.from_numpy(first if first.flags.writeable else first.copy())
            if like.dtype in PORTABLE and (out := session.stack_buffers(like, batch)) is not None:
                return out
        return _torch.stock_collate_arrays(batch, collate_fn_map=collate_fn_map)

    def numbers(stock: Any) -> Any:
        def collate_numbers(batch: Any, *, collate_fn_map: Any = None) -> Any:
            out = session.stack_numbers(batch)
            return stock(batch, collate_fn_map=collate_fn_map) if out is None else out

        return collate_numbers

    ours = {_torch.stock_collate_tensors: collate_tensors}
    if _torch.default_device() == "cpu":
        ours[_torch.stock_collate_arrays] = collate_arrays
        ours |= {stock: numbers(stock) for stock in (_torch.stock_collate_ints, _torch.stock_collate_floats)}
    before = dict(_torch.collators)
    _torch.collators.update({kind: ours[collate] for kind, collate in before.items() if collate in ours})

    def restore() -> None:
        _torch.collators.update(before)

    undo.later(restore)


def _empty_stack_of_any(session: _native.Session, first: torch.Tensor, count: int) -> torch.Tensor:
    shape = (count, *first.shape)
    row = torch.empty((), dtype=torch.uint8, device="cpu").expand(first.numel() * first.element_size())
    storage = session.empty_stack(row, count).untyped_storage()
    out = _torch.tensor_over(storage, first.dtype, 0, shape, torch.empty(shape, device="meta").stride())
    return out if type(first) is torch.Tensor else _torch.like(first, out)
