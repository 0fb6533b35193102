"""The light tensor: a NumPy array with exactly the shape and strides that torch's tensor would have.

`table` gives the class its methods.
"""

import contextvars
import math
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

from spawnloader._tensors import promotion, strides
from spawnloader._tensors.values import DOUBLE, FLOAT, HALF, RANGES, require

attributes: Collection[str] = ()  # The names that the trainer's `torch.Tensor` has.


class Tensor(promotion.Light):
    # `_root` is the tensor whose storage this one views, or None. `_real` is set at the first use with torch.
    __slots__ = ("__weakref__", "_array", "_real", "_root")
    _array: Any
    _root: "Tensor | None"
    __array_priority__ = 1000

    def _to_torch(self) -> Any:
        try:
            return _get_real(self)
        except AttributeError:
            torch, array, root = promotion.require("the code gives a tensor to torch"), self._array, self._root
        steps = [each // array.itemsize for each in array.strides]
        if root is not None:
            offset = offset_of(self) // array.itemsize if array.size else 0
            made = root._to_torch().as_strided(array.shape, steps, offset)
        elif array.size:
            made = torch.from_numpy(array)
        else:
            made = torch.empty_strided(array.shape, steps, dtype=getattr(torch, array.dtype.name))
        _set_real(self, made)
        return made

    def __getattr__(self, name: str) -> Any:
        if promotion.torch is None and name not in attributes:
            raise AttributeError(f"'Tensor' object has no attribute '{name}'")
        promotion.require(f"the code uses Tensor.{name}")
        if callable(method := getattr(promotion.torch.Tensor, name, None)):
            return lambda *args, **kwargs: promotion.call(method, self, *args, **kwargs)
        return getattr(self._to_torch(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._to_torch(), name, promotion.real(value))

    def __delattr__(self, name: str) -> None:
        delattr(self._to_torch(), name)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        """As in torch, tensors that are copied together go on sharing their storage."""
        if promotion.torch is not None:
            return self._to_torch().__deepcopy__(memo)
        array, root = self._array, self if self._root is None else self._root
        if not array.size:
            return wrap(allocate(array.shape, array.dtype, array.strides))
        if (key := ("storage", id(root))) not in memo:
            whole = root._array
            span = sum((size - 1) * step for size, step in zip(whole.shape, whole.strides, strict=True))
            memo[key] = wrap(restride(whole, (span // whole.itemsize + 1,), (whole.itemsize,)).copy())
        return wrap(np.ndarray(array.shape, array.dtype, memo[key]._array, offset_of(self), array.strides), memo[key])

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """For a function of torch that was reached without a stand-in."""
        return promotion.call(function, *args, **(kwargs or {}))


Tensor.__module__ = "torch"
_set_array, _set_root, _set_real = (vars(Tensor)[name].__set__ for name in ("_array", "_root", "_real"))
_get_real, _new = vars(Tensor)["_real"].__get__, object.__new__


def wrap(array: Any, viewed: Tensor | None = None) -> Tensor:
    """Nothing else may refer to the array object, since its shape can be changed in place."""
    tensor = _new(Tensor)
    _set_array(tensor, array)
    _set_root(tensor, viewed if viewed is None or viewed._root is None else viewed._root)
    return tensor


def array_of(value: Any) -> Any:
    require(type(value) is Tensor)
    return value._array


def offset_of(tensor: Tensor) -> int:
    """In bytes, from the start of its storage."""
    root = tensor if tensor._root is None else tensor._root
    return int(tensor._array.__array_interface__["data"][0] - root._array.__array_interface__["data"][0])


def layout(array: Any) -> strides.Layout:
    return array.shape, array.strides, array.itemsize


def restride(array: Any, shape: strides.Shape, steps: strides.Shape) -> Any:
    """A writable view from the array's first item on."""
    if not array.size:
        return allocate(shape, array.dtype, steps)
    if (flags := array.flags).c_contiguous and flags.writeable:
        return np.ndarray(shape, array.dtype, array, 0, steps)
    interface = array.__array_interface__
    interface |= {"shape": shape, "strides": steps, "data": (interface["data"][0], False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def allocate(shape: strides.Shape, dtype: Any, steps: strides.Shape | None = None) -> Any:
    """Memory for a dense tensor, which is contiguous by default."""
    if steps is None and 0 not in shape:
        return np.empty(shape, dtype)
    steps = strides.contiguous(shape, dtype.itemsize) if steps is None else steps
    return np.ndarray(shape, dtype, np.empty(math.prod(shape) or 1, dtype), 0, steps)


def allocate_like(array: Any, dtype: Any) -> Any:
    if array.ndim < 2 and (array.size > 1 or not array.ndim):
        return np.empty(array.shape, dtype)
    steps = strides.preserved((array.shape, array.strides, array.itemsize), dtype.itemsize)
    return np.ndarray(array.shape, dtype, np.empty(array.size or 1, dtype), 0, steps)


def assign(target: Any, source: Any) -> Any:
    """Copies with torch's conversions, and returns the target."""
    old, new = source.dtype, target.dtype
    if old is new or (old.kind != "f" and new != HALF):
        target[...] = source
        return target
    if new.kind in "iu" and source.size:  # C leaves the result undefined for a value that does not fit.
        low, high = RANGES[new]
        require(low - 1 < float(source.min()) and float(source.max()) < high + 1)
    if new == HALF and old == DOUBLE:  # Some versions round by way of float.
        require(quietly(_rounds_alike, source))
    quietly(target.__setitem__, ..., source)
    return target


def _rounds_alike(doubles: Any) -> bool:
    return bool(doubles.astype(HALF).tobytes() == doubles.astype(FLOAT).astype(HALF).tobytes())


def _quietly(function: Callable[..., Any], *args: Any) -> Any:
    """torch never warns of an overflow or a NaN, whatever NumPy has been told."""
    with np.errstate(all="ignore"):
        return function(*args)


def _in_quiet_context(function: Callable[..., Any], *args: Any) -> Any:
    return _QUIET.copy().run(function, *args)


# From NumPy 2 the setting is a context variable, and running in a context is four times as quick as changing it.
_QUIET = _quietly(contextvars.copy_context)
quietly = _quietly if np.__version__.startswith("1.") else _in_quiet_context


def converted(array: Any, dtype: Any) -> Any:
    """A copy that keeps the order of the dimensions in memory."""
    return assign(allocate_like(array, dtype), array)


def check_writable(target: Any, *sources: Any) -> None:
    """torch refuses some writes to memory that overlaps, and the result of others depends on its order of work."""
    require(target.flags.c_contiguous or 0 not in target.strides)
    require(not any(np.may_share_memory(target, each) for each in sources))
