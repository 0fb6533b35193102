"""The light forms of torch's dtypes, its CPU device, its memory formats and `torch.Size`."""

import math
import operator
from typing import Any

import numpy as np

from spawnloader._tensors import promotion


class InexactError(Exception):
    """No simple rule gives torch's result, so torch must."""


def require(condition: object) -> None:
    if not condition:
        raise InexactError


class Constant(promotion.Light):
    """`torch.<name>`. There is one object for each."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _to_torch(self) -> Any:
        return getattr(promotion.require(f"the code uses {self!r}"), self._name)

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __eq__(self, other: object) -> bool:
        return self is other or (promotion.torch is not None and self._to_torch() == promotion.real(other))

    def __hash__(self) -> int:
        return hash(self._to_torch())  # As a key it must be found by torch's own object later.

    def __getattr__(self, name: str) -> Any:
        # NumPy and others look for attributes that torch's object lacks too.
        if name not in ("is_complex", "is_signed", "to_complex", "to_real", "abbr"):
            raise AttributeError(f"'torch.{type(self).__name__.lower()}' object has no attribute '{name}'")
        return getattr(self._to_torch(), name)

    def __copy__(self, _memo: Any = None) -> "Constant":
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self._to_torch(),), 0)


class DType(Constant):
    def __init__(self, name: str, legacy_name: str) -> None:
        super().__init__(name)
        self._numpy, self._legacy_name = np.dtype(name), legacy_name
        self.is_floating_point, self.itemsize = self._numpy.kind == "f", self._numpy.itemsize


class Device(Constant):
    type, index = "cpu", None

    def _to_torch(self) -> Any:
        return promotion.require("the code uses a torch.device").device("cpu")

    def __repr__(self) -> str:
        return "device(type='cpu')"

    def __str__(self) -> str:
        return "cpu"


class DefaultGenerator(Constant):
    """What `torch.manual_seed` returns."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._to_torch(), name)


class Size(promotion.Light, tuple[int, ...]):
    __slots__ = ()

    def _to_torch(self) -> Any:
        return promotion.require("the code uses a torch.Size").Size(self)

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Size(found) if type(index) is slice else found

    def __add__(self, other: Any) -> Any:
        if isinstance(other, tuple) and all(type(each) is int for each in other):
            return Size((*self, *other))
        return self._to_torch() + promotion.real(other)

    def __radd__(self, other: Any) -> Any:
        if not isinstance(other, tuple):
            return NotImplemented
        if sum_keeps_size and all(type(each) is int for each in other):
            return Size((*other, *self))
        return (*other, *self) if not sum_keeps_size else other + self._to_torch()

    def __mul__(self, count: Any) -> Any:
        return Size(tuple(self) * count) if type(count) is int else self._to_torch() * count

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def __copy__(self, _memo: Any = None) -> "Size":
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple(self._to_torch().__reduce__())


Size.__module__ = "torch"
sum_keeps_size = True  # Whether a tuple plus a Size is a Size, which depends on torch's version.
_LEGACY_NAMES = {"bool": "Bool", "uint8": "Byte", "int8": "Char", "int16": "Short", "int32": "Int", "int64": "Long"}
_LEGACY_NAMES |= {"float16": "Half", "float32": "Float", "float64": "Double"}
DTYPES = {np.dtype(name): DType(name, legacy_name) for name, legacy_name in _LEGACY_NAMES.items()}
BOOL, UINT8, INT64, HALF, FLOAT, DOUBLE = map(np.dtype, ("bool", "uint8", "int64", "float16", "float32", "float64"))
CPU = Device("cpu")
CONTIGUOUS, PRESERVE = Constant("contiguous_format"), Constant("preserve_format")
RANGES = {each: (int(np.iinfo(each).min), int(np.iinfo(each).max)) for each in DTYPES if each.kind in "iu"}
INTEGERS = frozenset([int, np.int8, np.int16, np.int32, np.int64, np.intc, np.longlong, np.uint8])


def numpy_dtype(dtype: Any, default: Any) -> Any:
    if dtype is None:
        return default
    if type(dtype) is DType:
        return dtype._numpy
    require(type(dtype) is type)
    return {float: DOUBLE, int: INT64, bool: BOOL}[dtype]


def check_options(device: Any = None, requires_grad: Any = False, pin_memory: Any = False) -> None:
    is_cpu = device is None or device is CPU or (type(device) is str and device == "cpu")
    require(is_cpu and requires_grad is False and pin_memory is False)


def integer(value: Any) -> int:
    if type(value) not in INTEGERS or not -(2**62) < value < 2**62:
        raise InexactError
    return int(value)


def integers(values: Any) -> tuple[int, ...]:
    """From the arguments of `f(2, 3)` or of `f((2, 3))`."""
    if len(values) == 1 and type(values[0]) in (tuple, list, Size):
        return tuple(map(integer, values[0]))
    require(values)
    return tuple(map(integer, values))


def axis(dim: Any, count: int) -> int:
    require(type(dim) in INTEGERS and -count <= dim < count)
    return int(dim) % count


def number(value: Any, dtype: Any) -> Any:
    """A Python or NumPy number as a scalar of this dtype, if it fits."""
    kind = type(value)
    if (kind is float or kind is int) and dtype is FLOAT and -1e15 < value < 1e15:
        return np.float32(value)
    require(kind in INTEGERS or kind in (float, bool, np.float64))
    if dtype.kind == "f":
        # Beyond 2**53 an integer is rounded once or twice, depending on the way that it takes.
        limit = 65504 if dtype == HALF else 2**53 if kind in INTEGERS else 3.4e38 if dtype == FLOAT else math.inf
        value = value if kind is int else float(value)
        require(abs(value) <= limit or not math.isfinite(value))
        require(dtype != HALF or np.float16(value) == np.float16(np.float32(value)))
        return dtype.type(value)
    low, high = RANGES.get(dtype, (0, 1))
    require(low <= (value if kind is int else float(value)) <= high)
    return dtype.type(value)
