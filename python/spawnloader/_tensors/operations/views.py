"""Views, copies and casts of one tensor, and the values that Python reads from it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from spawnloader._tensors import strides, values
from spawnloader._tensors.tensor import (
    Tensor,
    allocate,
    allocate_like,
    array_of,
    assign,
    converted,
    layout,
    restride,
    wrap,
)
from spawnloader._tensors.values import CONTIGUOUS, DTYPES, PRESERVE, axis, require


def size(self: Tensor, dim: Any = None) -> Any:
    shape = self._array.shape
    return values.Size(shape) if dim is None else shape[axis(dim, len(shape))]


def stride(self: Tensor) -> tuple[int, ...]:
    return tuple(each // self._array.itemsize for each in self._array.strides)


def to_numpy(self: Tensor, dtype: Any = None) -> Any:
    """torch gives an empty array the strides that NumPy chooses."""
    array = self._array.view() if self._array.size else np.empty(self._array.shape, self._array.dtype)
    return array if dtype is None else array.astype(dtype, copy=False)


def to_index(self: Tensor) -> int:
    require(self._array.dtype.kind != "f")
    return int(self._array.item())


def to_int(self: Tensor) -> int:
    require(abs(value := self._array.item()) < 2**63)
    return int(value)


def to_text(self: Tensor, specification: str) -> str:
    require(not self._array.ndim)
    return format(self._array.item(), specification)


def alias(input: Any) -> Tensor:
    return wrap(array_of(input).view(), input)


def unsqueeze(input: Any, dim: Any) -> Tensor:
    array = array_of(input)
    shape, steps = array.shape, array.strides
    dim = axis(dim, len(shape) + 1)
    step = shape[dim] * steps[dim] if dim < len(shape) else array.itemsize
    return wrap(restride(array, (*shape[:dim], 1, *shape[dim:]), (*steps[:dim], step, *steps[dim:])), input)


def squeeze(input: Any, dim: Any = None) -> Tensor:
    array = array_of(input)
    dims = range(array.ndim) if dim is None else [axis(dim, array.ndim)]
    return wrap(array[(*(0 if n == 1 and d in dims else slice(None) for d, n in enumerate(array.shape)), ...)], input)


def permute(input: Any, *dims: Any) -> Tensor:
    array = array_of(input)
    return wrap(array.transpose([axis(each, array.ndim) for each in values.integers(dims)]), input)


def transpose(input: Any, dim0: Any, dim1: Any) -> Tensor:
    array = array_of(input)
    return wrap(array.swapaxes(axis(dim0, array.ndim), axis(dim1, array.ndim)), input)


def transpose_matrix(input: Any) -> Tensor:
    require(array_of(input).ndim in (1, 2))
    return wrap(input._array.T, input)


def _new_shape(array: Any, sizes: Any) -> strides.Shape:
    shape = values.integers(sizes)
    if shape.count(-1) == 1:
        shape = tuple(array.size // -math.prod(shape) if each == -1 else each for each in shape)
    require(min(shape, default=0) >= 0 and math.prod(shape) == array.size)
    return shape


def view(self: Tensor, *sizes: Any) -> Tensor:
    shape = _new_shape(self._array, sizes)
    steps = strides.viewed(layout(self._array), shape)
    if steps is None:
        raise values.InexactError
    return wrap(restride(self._array, shape, steps), self)


def reshape(input: Any, *sizes: Any) -> Tensor:
    shape = _new_shape(array_of(input), sizes)
    can_view = strides.viewed(layout(input._array), shape) is not None
    return view(input if can_view else clone(input, memory_format=CONTIGUOUS), shape)


def flatten(input: Any, start_dim: Any = 0, end_dim: Any = -1) -> Any:
    shape = array_of(input).shape
    first, last = axis(start_dim, len(shape) or 1), axis(end_dim, len(shape) or 1)
    require(first <= last)
    if shape and first == last:
        return input
    return reshape(input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def expand(self: Tensor, *sizes: Any) -> Tensor:
    array, shape = self._array, values.integers(sizes)
    added = len(shape) - array.ndim
    require(added >= 0 and array.size and all(each > 1 for each in shape[:added]))
    kept = [new in (-1, old) for old, new in zip(array.shape, shape[added:], strict=True)]
    require(all(keeps or (array.shape[dim] == 1 < shape[added + dim]) for dim, keeps in enumerate(kept)))
    shape = tuple(array.shape[dim - added] if each == -1 else each for dim, each in enumerate(shape))
    steps = (0,) * added + tuple(step * keeps for step, keeps in zip(array.strides, kept, strict=True))
    return wrap(restride(array, shape, steps), self)


def repeat(self: Tensor, *sizes: Any) -> Tensor:
    counts = values.integers(sizes)
    require(len(counts) >= self._array.ndim and self._array.size and min(counts) > 0)
    tiled = np.tile(self._array, counts)
    return wrap(assign(allocate(tiled.shape, tiled.dtype), tiled))


def flip(input: Any, *sizes: Any, dims: Any = None) -> Tensor:
    array = array_of(input)
    require(dims is None or (not sizes and type(dims) in (list, tuple)))
    flipped = np.flip(array, tuple(axis(each, array.ndim) for each in values.integers(sizes or [dims])))
    return wrap(assign(allocate_like(array, array.dtype), flipped))


def unbind(input: Any, dim: Any = 0) -> tuple[Tensor, ...]:
    array = array_of(input)
    before = (slice(None),) * axis(dim, array.ndim)
    return tuple(wrap(array[(*before, each, ...)], input) for each in range(array.shape[len(before)]))


def clone(input: Any, *, memory_format: Any = PRESERVE) -> Tensor:
    array = array_of(input)
    if memory_format is PRESERVE:
        return wrap(converted(array, array.dtype))
    require(memory_format is CONTIGUOUS)
    return wrap(assign(allocate(array.shape, array.dtype), array))


def contiguous(self: Tensor) -> Tensor:
    return self if self._array.flags.c_contiguous else clone(self, memory_format=CONTIGUOUS)


def caster(dtype: Any) -> Callable[[Tensor], Tensor]:
    return lambda self: self if self._array.dtype == dtype else wrap(converted(self._array, dtype))


def to(self: Tensor, *args: Any, memory_format: Any = PRESERVE, non_blocking: Any = False, **named: Any) -> Tensor:
    if len(args) == 1 and type(args[0]) is Tensor and not named:
        args = (DTYPES[args[0]._array.dtype],)
    if args and type(args[0]) not in (values.DType, type):
        require("device" not in named and args[0] is not None)
        named["device"], args = args[0], args[1:]
    else:
        require(not args or not named)
    require(len(args) + ("dtype" in named) <= 1 and type(non_blocking) is bool and named.keys() <= {"device", "dtype"})
    values.check_options(named.get("device"))
    array = self._array
    dtype = values.numpy_dtype(args[0] if args else named.get("dtype"), array.dtype)
    if memory_format is PRESERVE:
        return caster(dtype)(self)
    # torch makes no copy of a tensor that it takes for contiguous, even if it is not.
    require(memory_format is CONTIGUOUS and not strides.may_be_channels_last(layout(array)))
    return self if dtype == array.dtype else wrap(assign(allocate(array.shape, dtype), array))


def cast(self: Tensor, dtype: Any = None) -> Any:
    """`Tensor.type`, which takes a dtype, a class such as `torch.LongTensor`, or the name of one."""
    if dtype is None:
        return f"torch.{DTYPES[self._array.dtype]._legacy_name}Tensor"
    if type(dtype) is not values.DType:
        name = dtype if type(dtype) is str else object.__getattribute__(dtype, "_path")
        (dtype,) = (each for each in DTYPES.values() if name == f"torch.{each._legacy_name}Tensor")
    return caster(dtype._numpy)(self)
