"""Joins and pads tensors."""

from typing import Any

import numpy as np

from spawnloader._tensors import strides, values
from spawnloader._tensors.operations import creation
from spawnloader._tensors.operations.arithmetic import promote
from spawnloader._tensors.operations.views import clone, unsqueeze
from spawnloader._tensors.tensor import Tensor, allocate, array_of, converted, layout, wrap
from spawnloader._tensors.values import DOUBLE, DTYPES, axis, require


def _arrays(tensors: Any) -> list[Any]:
    require(type(tensors) in (list, tuple) and set(map(type, tensors)) == {Tensor})
    return [each._array for each in tensors]


def cat(tensors: Any, dim: Any = 0) -> Tensor:
    arrays = _arrays(tensors)
    if len(dtypes := {each.dtype for each in arrays}) > 1:
        dtype = promote(*dtypes)
        require(arrays[0].ndim < 4)
        arrays = [converted(each, dtype) for each in arrays]
    first = arrays[0]
    dim = axis(dim, first.ndim)
    require(first.ndim < 4 or not all(strides.may_be_channels_last(layout(each)) for each in arrays))
    shape = (*first.shape[:dim], sum([each.shape[dim] for each in arrays]), *first.shape[dim + 1 :])
    return wrap(np.concatenate(arrays, dim, allocate(shape, first.dtype)))


def stack(tensors: Any, dim: Any = 0) -> Tensor:
    arrays = _arrays(tensors)
    first = arrays[0]
    dim = axis(dim, first.ndim + 1)
    require(len({each.shape for each in arrays}) == 1)
    if dim == first.ndim:
        return cat([unsqueeze(each, dim) for each in tensors], dim)
    joined = cat(tensors, dim)._array
    shape = (*first.shape[:dim], len(arrays), *first.shape[dim:])
    return wrap(joined.reshape(shape) if joined.size else allocate(shape, joined.dtype))


def pad(input: Any, pad: Any, mode: Any = "constant", value: Any = None) -> Tensor:
    array, widths = array_of(input), values.integers([pad])
    require(type(pad) in (list, tuple) and mode == "constant" and min(widths) >= 0)
    require(not len(widths) % 2 and len(widths) <= 2 * array.ndim and not strides.may_be_channels_last(layout(array)))
    filler = _filler(0 if value is None else value, array.dtype)
    require(array.size or (array.ndim == 1 and any(widths)))
    if not any(widths):
        return clone(input)
    pairs = [(0, 0)] * (array.ndim - len(widths) // 2) + list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    out = np.full([size + sum(pair) for size, pair in zip(array.shape, pairs, strict=True)], filler)
    out[tuple(slice(pair[0], pair[0] + size) for size, pair in zip(array.shape, pairs, strict=True))] = array
    return wrap(out)


def _filler(value: Any, dtype: Any) -> Any:
    """torch takes it as a double."""
    return values.number(float(values.number(value, DOUBLE)), dtype)


def pad_sequence(sequences: Any, batch_first: Any = False, padding_value: Any = 0.0) -> Tensor:
    arrays = _arrays(sequences)
    require(type(batch_first) is bool and len({(each.dtype, each.shape[1:]) for each in arrays}) == 1)
    first, lengths = arrays[0], (len(arrays), max(map(len, arrays)))
    out = allocate((*(lengths if batch_first else lengths[::-1]), *first.shape[1:]), first.dtype)
    out.fill(_filler(padding_value, first.dtype))
    rows = out if batch_first else out.swapaxes(0, 1)
    for number, array in enumerate(arrays):
        rows[number, : len(array)] = array
    return wrap(out)


def default_collate(batch: Any) -> Any:
    """As in a worker, where each result is contiguous."""
    require(type(batch) in (list, tuple) and len(kinds := set(map(type, batch))) == 1)
    (kind,), first = kinds, batch[0]
    if kind is np.ndarray:
        return default_collate([creation.from_numpy(each) for each in batch])
    if kind is Tensor:
        arrays = _arrays(batch)
        require(len({(each.dtype, each.shape) for each in arrays}) == 1)
        return wrap(np.stack(arrays, out=allocate((len(batch), *arrays[0].shape), arrays[0].dtype)))
    if kind in (bool, int, float) or issubclass(kind, np.number | np.bool_):
        return creation.tensor(batch, dtype=DTYPES[DOUBLE] if kind is float else None)
    if kind is str:
        return batch
    if kind is dict:
        return {key: default_collate([each[key] for each in batch]) for key in first}
    require(issubclass(kind, tuple | list))
    columns = [default_collate(each) for each in zip(*batch, strict=True)]
    if issubclass(kind, tuple) and hasattr(first, "_fields"):
        return kind(*columns)
    require(kind in (tuple, list, values.Size))
    return columns
