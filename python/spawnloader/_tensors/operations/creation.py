"""Makes tensors from lists, numbers, arrays and sizes."""

import warnings
from typing import Any

import numpy as np

from spawnloader._tensors import values
from spawnloader._tensors.operations.arithmetic import promote
from spawnloader._tensors.operations.indexing import position
from spawnloader._tensors.tensor import Tensor, allocate, allocate_like, array_of, assign, converted, restride, wrap
from spawnloader._tensors.values import BOOL, DOUBLE, DTYPES, FLOAT, INT64, RANGES, numpy_dtype, require

empty_is_filled = False  # torch's deterministic mode defines what `empty` holds.
warned: set[str] = set()
_SEQUENCES = frozenset([list, tuple, range, values.Size])
_NUMBERS: dict[Any, Any] = {bool: BOOL, int: INT64, float: FLOAT}
_NUMBERS |= {each: np.dtype(each) for each in (*values.INTEGERS - {int}, np.bool_, np.float32, np.float64)}
_MOST_DIMENSIONS = 8


def _warn_once(message: str) -> None:
    """Each message starts as torch's does, so that the same filters apply."""
    if message not in warned:
        warnings.warn(message, UserWarning, stacklevel=4)
        warned.add(message)


def _checked(array: Any) -> Any:
    """A plain view of an array that torch takes."""
    view, item = array.view() if type(array) is np.ndarray else np.ndarray.view(array, np.ndarray), array.itemsize
    for step in array.strides:
        if step < 0 or step % item:
            raise values.InexactError
    if view.dtype not in DTYPES:
        raise values.InexactError
    return view


def _shared(array: Any) -> Any:
    view = _checked(array)
    if view.flags.behaved and view.size:
        return view
    require(view.flags.aligned)
    if not view.flags.writeable:
        _warn_once("The given NumPy array is not writable, so a write to its tensor has undefined results")
    return restride(view, array.shape, array.strides)


def from_numpy(array: Any, /) -> Tensor:
    return wrap(_shared(array))


def _without_tensors(data: Any, kinds: set[Any], depth: int = 0) -> Any:
    """Adds the types of the numbers to `kinds`, and returns what NumPy can read."""
    kind = type(data)
    if kind in _SEQUENCES:
        require(depth < _MOST_DIMENSIONS)
        if (inside := set(map(type, data))) <= _NUMBERS.keys():
            kinds |= inside
            return data
        return [_without_tensors(each, kinds, depth + 1) for each in data]
    if kind is np.ndarray:
        require(data.ndim and data.size)
        kinds |= {np.ndarray, data.dtype.type}
    elif kind is Tensor:
        data = data._array[()]
        require(not data.ndim and data.dtype in (INT64, FLOAT, DOUBLE))
        kinds |= {type(data), Tensor}
    else:
        kinds.add(kind)
    return data


def _from_numbers(data: Any, dtype: Any) -> Any:
    if type(data) in (int, float) and (dtype is not None or type(data) is int):
        return np.array(values.number(data, INT64 if dtype is None else dtype))
    if type(data) is list and (dtype is None or dtype is INT64) and set(map(type, data)) == {int}:
        return np.fromiter(data, INT64, len(data))
    kinds: set[Any] = set()
    data = _without_tensors(data, kinds)
    has_arrays, has_tensors = np.ndarray in kinds, Tensor in kinds
    kinds -= {np.ndarray, Tensor}
    found = promote(*[_NUMBERS[each] for each in kinds]) if kinds else FLOAT
    dtype = found if dtype is None else dtype
    if dtype.kind == "b":
        require(found == BOOL or kinds <= {bool, int, float})
    else:
        require(np.bool_ not in kinds and (dtype.kind == "f" or np.float32 not in kinds))
        require(dtype.kind == "f" or found.kind != "f" or not has_tensors)
    # torch reads each number as a double or as a 64-bit integer.
    array = np.array(data, DOUBLE if "f" in (found.kind, dtype.kind) else INT64)
    if not array.size:
        require(array.ndim == 1)
        return allocate(array.shape, dtype)
    if dtype.kind in "iu" and array.dtype != dtype:
        low, high = RANGES[dtype]
        require(max(low, 1 - 2**53) <= array.min() and array.max() <= min(high, 2**53 - 1))
    if has_arrays:
        _warn_once("Creating a tensor from a list of numpy.ndarrays is extremely slow: make one array of them first")
    return np.ascontiguousarray(array).reshape(array.shape) if array.dtype == dtype else _cast(array, dtype)


def _cast(array: Any, dtype: Any) -> Any:
    return assign(np.empty(array.shape, dtype), array)


def tensor(data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    if options:
        values.check_options(**options)
    if type(data) is Tensor:
        made = converted(data._array, numpy_dtype(dtype, data._array.dtype))
        _warn_once("To copy construct from a tensor, it is recommended to use its clone() and detach()")
        return wrap(made)
    if isinstance(data, np.ndarray):
        # torch does not warn of a read-only array that it copies.
        return wrap(converted(_checked(data), numpy_dtype(dtype, data.dtype)))
    return wrap(_from_numbers(data, numpy_dtype(dtype, None)))


def as_tensor(data: Any, *, dtype: Any = None, device: Any = None) -> Tensor:
    values.check_options(device)
    if isinstance(data, np.ndarray):
        array = _shared(data)
        dtype = numpy_dtype(dtype, array.dtype)
        return wrap(array if dtype == array.dtype else converted(array, dtype))
    if type(data) is not Tensor:
        return wrap(_from_numbers(data, numpy_dtype(dtype, None)))
    dtype = numpy_dtype(dtype, data._array.dtype)
    return data if dtype == data._array.dtype else wrap(converted(data._array, dtype))


def legacy(dtype: values.DType, /, *args: Any) -> Tensor:
    """`torch.FloatTensor` and its like, which take sizes or data."""
    if len(args) == 1 and (type(data := args[0]) in (list, tuple, range) or (type(data) is np.ndarray and data.ndim)):
        return as_tensor(data, dtype=dtype)
    if len(args) == 1 and type(args[0]) is Tensor:
        require(args[0]._array.dtype == dtype._numpy)
        return wrap(args[0]._array.view(), args[0])
    require(all(type(each) in (int, values.Size) for each in args))
    return empty(*(args or (0,)), dtype=dtype)


def full(size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    values.check_options(**options)
    require(type(size) in (tuple, list, values.Size))
    shape, dtype = values.integers([size]), numpy_dtype(dtype, None)
    dtype = {bool: BOOL, int: INT64, float: FLOAT}[type(fill_value)] if dtype is None else dtype
    require(min(shape, default=0) >= 0)
    array = allocate(shape, dtype)
    array.fill(values.number(fill_value, dtype))
    return wrap(array)


def _shape(sizes: tuple[Any, ...], size: Any) -> Any:
    require(size is None or not sizes)
    return values.integers(sizes) if size is None else size


def zeros(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
    return full(_shape(sizes, size), 0.0, **options)


def ones(*sizes: Any, size: Any = None, **options: Any) -> Tensor:
    return full(_shape(sizes, size), 1.0, **options)


def empty(*sizes: Any, **options: Any) -> Tensor:
    require(not empty_is_filled)
    return zeros(*sizes, **options)


def full_like(input: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    values.check_options(**options)
    array = allocate_like(array_of(input), numpy_dtype(dtype, input._array.dtype))
    array.fill(values.number(fill_value, array.dtype))
    return wrap(array)


def zeros_like(input: Any, **options: Any) -> Tensor:
    return full_like(input, 0, **options)


def ones_like(input: Any, **options: Any) -> Tensor:
    return full_like(input, 1, **options)


def new_full(self: Tensor, size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    return full(size, fill_value, dtype=DTYPES[self._array.dtype] if dtype is None else dtype, **options)


def new_zeros(self: Tensor, *sizes: Any, **options: Any) -> Tensor:
    return new_full(self, values.integers(sizes), 0, **options)


def new_ones(self: Tensor, *sizes: Any, **options: Any) -> Tensor:
    return new_full(self, values.integers(sizes), 1, **options)


def arange(*bounds: Any, dtype: Any = None, **options: Any) -> Tensor:
    """Only of integers that the dtype holds exactly."""
    values.check_options(**options)
    numbers, dtype = range(*map(position, bounds)), numpy_dtype(dtype, INT64)
    low, high = RANGES.get(dtype, (-(2**24), 2**24))
    require(dtype not in (BOOL, values.HALF) and (numbers or numbers.start == numbers.stop))
    require(all(max(low, -(2**40)) <= each <= min(high, 2**40) for each in (numbers.start, numbers.stop, numbers.step)))
    return wrap(
        assign(allocate((len(numbers),), dtype), np.arange(numbers.start, numbers.stop, numbers.step, dtype=INT64))
    )


def one_hot(input: Any, /, num_classes: Any = -1) -> Tensor:
    labels, count = array_of(input), values.integer(num_classes)
    require(labels.dtype == INT64 and labels.size)
    count = int(labels.max()) + 1 if count == -1 else count
    require(labels.min() >= 0 and labels.max() < count)
    return wrap(_cast(labels[..., None] == np.arange(count), INT64))
