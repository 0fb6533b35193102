"""Indexing and assignment, with any basic indices and at most one list, array or tensor among them."""

from typing import Any

import numpy as np

from spawnloader._tensors import strides, values
from spawnloader._tensors.operations.views import clone, unsqueeze
from spawnloader._tensors.tensor import Tensor, allocate, array_of, assign, check_writable, restride, wrap
from spawnloader._tensors.values import BOOL, INT64, INTEGERS, require

_ALL = slice(None)


def position(value: Any) -> int:
    """An integer, or a tensor of one."""
    if type(value) is Tensor:
        require(not value._array.ndim and value._array.dtype.kind == "i")
        value = value._array.item()
    return values.integer(value)


def _read(index: Any) -> Any:
    """None, an ellipsis, a number, a slice of numbers, or an array with dimensions."""
    kind = type(index)
    if index is None or index is ...:
        return index
    if kind is slice:
        parts = [None if each is None else position(each) for each in (index.start, index.stop, index.step)]
        require(parts[2] is None or 0 < parts[2] < 2**31)
        return slice(*parts)
    if kind is list:
        require(index and ((kinds := set(map(type, index))) <= INTEGERS - {np.uint8} or kinds == {bool}))
        return np.array(index, BOOL if kinds == {bool} else INT64)
    array = index._array if kind is Tensor else index
    if type(array) is not np.ndarray or (kind is Tensor and not array.ndim):
        return position(index)
    require(
        kind is Tensor or array.dtype != BOOL or array.ndim == 1
    )  # torch counts it as one index, whatever it spans.
    require(array.ndim and array.dtype in (BOOL, INT64, np.int32) and min(array.strides) >= 0)
    return array


def _select(tensor: Tensor, index: Any, is_kept: bool) -> tuple[Any, int, Any]:
    """Applies the basic indices. Returns the view, and the dimension and the array of the other index, if any."""
    parts = [_read(each) for each in (index if type(index) is tuple else (index,))]
    array, dim, picked_dim, picks = tensor._array, 0, 0, None
    widths = [
        0 if each is None or each is ... else each.ndim if type(each) is np.ndarray and each.dtype == BOOL else 1
        for each in parts
    ]
    spare = array.ndim - sum(widths)
    require(spare >= 0 and sum(each is ... for each in parts) <= 1)
    for part, width in zip(parts, widths, strict=True):
        if part is ...:
            dim += spare
        elif part is None:
            array, dim = unsqueeze(wrap(array), dim)._array, dim + 1
        elif type(part) is np.ndarray:
            require(picks is None and (part.dtype != BOOL or part.shape == array.shape[dim : dim + width]))
            require(width == 1 or part is parts[-1])  # Old versions misplace what follows such a mask.
            picked_dim, picks, dim = dim, part, dim + width
        else:
            before, array = array, array[(*(_ALL,) * dim, part, ...)]
            if type(part) is slice:
                if not array.shape[dim]:  # NumPy ignores the step of an empty slice.
                    # It also ignores the start, on which torch's errors for that view depend.
                    require(not (is_kept and part.indices(before.shape[dim])[0]))
                    steps = list(before.strides)
                    steps[dim] *= part.step or 1
                    array = restride(array, array.shape, tuple(steps))
                dim += 1
    return array, picked_dim, picks


def _is_simple(parts: tuple[Any, ...]) -> bool:
    """Whether NumPy does the same with this index, unless the result is empty."""
    for each in parts:
        if type(each) not in INTEGERS and (type(each) is not slice or each.step is not None):
            return False
    return True


def get(self: Tensor, index: Any) -> Tensor:
    if type(index) is int:
        return wrap(self._array[index, ...], self)
    if _is_simple(parts := index if type(index) is tuple else (index,)) and (array := self._array[(*parts, ...)]).size:
        return wrap(array, self)
    array, dim, picks = _select(self, index, True)
    if picks is None:
        return wrap(array.view(), self)
    require(array.size or (picks.dtype == BOOL and not picks.size))
    found = array[(*(_ALL,) * dim, picks)]
    # torch lays the result out as if it combined the tensor and the index elementwise.
    width, count = (picks.ndim, 1) if picks.dtype == BOOL else (1, picks.ndim)
    require(count == 1 or (picks.flags.c_contiguous and 1 not in picks.shape and picks.size))
    source = found.shape, (*array.strides[:dim], *(0,) * count, *array.strides[dim + width :]), array.itemsize
    shape = (1,) * dim + found.shape[dim : dim + count] + (1,) * (found.ndim - dim - count)
    steps = strides.elementwise(found.shape, (source, (shape, strides.contiguous(shape, 1), 1)), array.itemsize)
    # A dimension of one item could be sorted by a stride of the index, which depends on how torch has made that.
    if 1 in found.shape or not found.size:
        require(steps == strides.contiguous(found.shape, array.itemsize) and (picks.dtype == BOOL or _is_plain(picks)))
    return wrap(assign(allocate(found.shape, array.dtype, steps), found))


def _is_plain(array: Any) -> bool:
    return bool(array.strides == strides.contiguous(array.shape, array.itemsize))


def put(self: Tensor, index: Any, value: Any) -> None:
    array, dim, picks = _select(self, index, False)
    source = value._array if type(value) is Tensor else values.number(value, array.dtype)
    if not source.ndim and source.dtype != array.dtype:
        values.number(source.item(), array.dtype)  # torch 2.1 takes such a tensor as a number, which must fit.
    if picks is None:
        # `x[i] += 1` ends by assigning the view to itself.
        is_same = source.strides == array.strides and source.__array_interface__ == array.__array_interface__
        check_writable(array, *(() if is_same else (source,)))
        assign(array, source)
        return
    require(source.dtype == array.dtype and array.size)
    check_writable(array, source, picks)
    if picks.dtype != BOOL and source.ndim:  # Which of two writes to one item lasts is undefined.
        require(len(set((picks % array.shape[dim]).ravel().tolist())) == picks.size)
    where = (*(_ALL,) * dim, picks)
    array[where] = np.broadcast_to(source, array[where].shape)


def fill(self: Tensor, value: Any) -> Tensor:
    check_writable(self._array)
    self._array.fill(values.number(value, self._array.dtype))
    return self


def copy_from(self: Tensor, other: Any, /) -> Tensor:
    check_writable(self._array, array_of(other))
    assign(self._array, np.broadcast_to(other._array, self._array.shape))
    return self


def masked_fill_(self: Tensor, mask: Any, value: Any) -> Tensor:
    require(array_of(mask).dtype == BOOL and mask._array.ndim <= self._array.ndim)
    check_writable(self._array, mask._array)
    np.copyto(self._array, values.number(value, self._array.dtype), where=mask._array)
    return self


def masked_fill(input: Any, mask: Any, value: Any) -> Tensor:
    return masked_fill_(clone(input, memory_format=values.CONTIGUOUS), mask, value)
