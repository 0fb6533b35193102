"""Elementwise arithmetic and comparisons, and the reductions whose result does not depend on the order of work."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from spawnloader._tensors import strides, values
from spawnloader._tensors.tensor import (
    Tensor,
    allocate,
    array_of,
    assign,
    check_writable,
    converted,
    layout,
    quietly,
    wrap,
)
from spawnloader._tensors.values import BOOL, FLOAT, HALF, INT64, require

Operation = Callable[..., Any]
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2}
_NUMBERS: dict[Any, Any] = dict.fromkeys(values.INTEGERS, INT64) | {bool: BOOL}
_NUMBERS |= dict.fromkeys((float, np.float32, np.float64), FLOAT)
_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}


@functools.cache
def promote(*dtypes: Any) -> Any:
    """Unlike NumPy, torch does not widen a float for the sake of an integer."""
    return functools.reduce(np.promote_types, [each for each in dtypes if each.kind == "f"] or dtypes)


@functools.cache
def _common(*operands: tuple[int, Any]) -> Any:
    """Tensors decide, then those without dimensions, then numbers. A later group counts only if its kind is higher."""
    groups = [[dtype for level, dtype in operands if level == wanted] for wanted in (2, 1, 0)]
    return max((promote(*group) for group in groups if group), key=lambda dtype: _RANKS[dtype.kind])


def _describe(value: Any) -> tuple[int, Any]:
    if type(value) is Tensor:
        return 2 if value._array.ndim else 1, value._array.dtype
    return 0, _NUMBERS[type(value)]


def _operand(value: Any, dtype: Any) -> Any:
    require(dtype != HALF)  # torch computes those in float, and keeps a number's extra bits.
    if type(value) is not Tensor:
        return values.number(float(value) if type(value) is np.float32 else value, dtype)
    array = value._array
    if array.dtype == dtype:
        return array
    return converted(array, dtype) if array.ndim else values.number(array.item(), dtype)


def _output(dtype: Any, *operands: Any) -> Any:
    shape = operands[0].shape
    for each in operands:
        if each.ndim and each.shape != shape:
            shape = np.broadcast(*operands).shape
    if len(shape) < 2:
        return allocate(shape, dtype)
    return allocate(shape, dtype, strides.elementwise(shape, tuple(map(layout, operands)), dtype.itemsize))


@functools.cache
def _computed_in(function: Any, kinds: str, left: tuple[int, Any], right: tuple[int, Any]) -> Any:
    dtype = _common(left, right)
    if function is np.true_divide and dtype.kind != "f":
        dtype = FLOAT
    require(dtype.kind in kinds and not (function is np.subtract and BOOL in (left[1], right[1])))
    return dtype


def _compute(function: Any, kinds: str, left: Any, right: Any) -> Tensor:
    dtype = _computed_in(function, kinds, _describe(left), _describe(right))
    left, right = _operand(left, dtype), _operand(right, dtype)
    if kinds == "iu":  # The divisions of integers.
        require((right > 0).all())
    return wrap(quietly(function, left, right, _output(BOOL if function in _COMPARISONS else dtype, left, right)))


def binary(function: Any, kinds: str = "biuf") -> Operation:
    """`kinds` are those of NumPy's dtypes for which the function gives torch's result."""

    def operation(input: Any, other: Any) -> Tensor:
        require(type(input) is Tensor)
        return _compute(function, kinds, input, other)

    return operation


def in_place(function: Any, kinds: str = "biuf") -> Operation:
    def update(self: Tensor, other: Any) -> Tensor:
        target, dtype = self._array, _computed_in(function, kinds, _describe(self), _describe(other))
        require(dtype == target.dtype or target.dtype.kind == "f")
        check_writable(target, *[other._array] if type(other) is Tensor else ())
        left, right = _operand(self, dtype), _operand(other, dtype)
        require(not right.ndim or np.broadcast(left, right).shape == target.shape)
        if dtype == target.dtype:
            quietly(function, left, right, target)
        else:
            assign(target, quietly(function, left, right))
        return self

    return update


def equality(function: Any) -> Operation:
    compare = binary(function)
    return lambda self, other: NotImplemented if other is None or type(other) is str else compare(self, other)


def subtract_from(self: Tensor, other: Any) -> Tensor:
    return _compute(np.subtract, "iuf", other, self)


def divide_into(self: Tensor, other: Any) -> Tensor:
    """torch multiplies by the reciprocal, which rounds twice."""
    array = _operand(self, self._array.dtype if self._array.dtype.kind == "f" else FLOAT)
    reciprocal = quietly(np.true_divide, array.dtype.type(1), array, _output(array.dtype, array))
    return _compute(np.multiply, "f", wrap(reciprocal), other)


def square(input: Any, exponent: Any) -> Tensor:
    array = array_of(input)
    require(type(exponent) is int and exponent == 2 and array.dtype != BOOL)
    return _compute(np.multiply, "iuf", input, input)


def unary(function: Any, kinds: str, dtype: Any = None) -> Operation:
    def operation(input: Any) -> Tensor:
        array = array_of(input)
        require(array.dtype.kind in kinds and array.dtype != HALF)
        return wrap(quietly(function, array, _output(array.dtype if dtype is None else dtype, array)))

    return operation


def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    array, bounds = array_of(input), [each for each in (min, max) if each is not None]
    require(bounds and all(type(each) is not Tensor and each == each for each in bounds))
    require(array.dtype != BOOL and array.dtype == _common(_describe(input), *map(_describe, bounds)))
    out = assign(_output(array.dtype, array), array)
    for bound, is_beyond in ((min, np.less), (max, np.greater)):
        if bound is not None:  # np.clip may change the sign of a zero.
            bound = _operand(bound, array.dtype)
            np.copyto(out, bound, where=is_beyond(out, bound))
    return wrap(out)


def clamp_(self: Tensor, min: Any = None, max: Any = None) -> Tensor:
    check_writable(self._array)
    assign(self._array, clamp(self, min, max)._array)
    return self


def where(condition: Any, input: Any, other: Any) -> Tensor:
    mask, dtype = array_of(condition), _common(_describe(input), _describe(other))
    require(mask.dtype == BOOL)
    operands = mask, _operand(input, dtype), _operand(other, dtype)
    return wrap(assign(_output(dtype, *operands), np.where(*operands)))


def extreme(function: Any) -> Operation:
    def operation(input: Any) -> Tensor:
        array = array_of(input)
        result = function(array)
        if array.dtype.kind == "f":  # Either zero may be the extreme, and any NaN.
            require(result == result and (result != 0 or not np.signbit(array[array == 0]).any()))
        return wrap(np.array(result))

    return operation


def total(input: Any) -> Tensor:
    require(array_of(input).dtype.kind != "f")
    return wrap(np.array(input._array.sum(dtype=INT64)))


def truth(function: Any) -> Operation:
    def operation(input: Any) -> Tensor:
        require(array_of(input).dtype == BOOL)
        return wrap(np.array(function(input._array)))

    return operation
