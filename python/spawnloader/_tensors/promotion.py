"""Carries on with real torch once it is imported, over the same memory.

Light values that exist by then cannot be turned into torch's, because some are on the interpreter's stack. They stay,
and are converted wherever they enter torch: in the stand-ins for its functions, and in the methods of real tensors.
"""

import functools
import importlib
from collections.abc import Callable
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

torch: Any = None  # The real module, once `begin` has been called.
# Imports the value with a dotted name, for a reason. A host replaces this, to note the import for explain().
load: Callable[[str, str], Any]
_DEEPEST = 32
_METHODS = (FunctionType, MethodDescriptorType, WrapperDescriptorType)
# These take no light value, or must get their arguments as they are.
_UNWRAPPED: tuple[str, ...] = (
    "__init__",
    "__new__",
    "__deepcopy__",
    "__setstate__",
    "__hash__",
    "__len__",
    "__getattribute__",
)
# Replacing these would make tensors sequences for C code. They find light tensors by `__torch_function__`.
_UNWRAPPED += ("__getitem__", "__setitem__", "__delitem__")


class Light:
    """A value that stands for one of torch's."""

    __slots__ = ()

    def _to_torch(self) -> Any:
        raise NotImplementedError


def import_by_name(path: str, _reason: str = "") -> Any:
    name, *parts = path.split(".")
    value = importlib.import_module(name)
    for part in parts:
        name = f"{name}.{part}"
        value = getattr(value, part) if hasattr(value, part) else importlib.import_module(name)
    return value


def call_by_name(path: str, *args: Any) -> Any:
    return import_by_name(path)(*args)


load = import_by_name


def require(reason: str) -> Any:
    """The real module, which is imported now if need be."""
    return torch or load("torch", reason)


def real(value: Any, depth: int = 0) -> Any:
    """The value with torch's in place of the light ones inside it. A container that holds none is not copied."""
    kind = type(value)
    if issubclass(kind, Light):
        return value._to_torch()
    if kind is slice:
        return slice(real(value.start), real(value.stop), real(value.step))
    if depth < _DEEPEST and (kind in (list, tuple, dict) or (issubclass(kind, tuple) and hasattr(kind, "_make"))):
        before = value.values() if kind is dict else value
        after = [each if type(each) in (int, float) else real(each, depth + 1) for each in before]
        if any(old is not new for old, new in zip(before, after, strict=True)):
            return dict(zip(value, after, strict=True)) if kind is dict else getattr(kind, "_make", kind)(after)
    return value


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of torch. If it returns its first argument, as `add_` does, that keeps its identity."""
    converted = real(args)
    result = function(*converted, **(real(kwargs) if kwargs else kwargs))
    return args[0] if args and result is converted[0] and isinstance(result, torch.Tensor) else result


class _ConvertingMethod:
    """On the class it gives torch's own method, since libraries keep those in tables and compare them."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, tensor: Any, _owner: type | None = None) -> Any:
        return self._method if tensor is None else functools.partial(call, self._method, tensor)


def begin(module: Any) -> Callable[[], None]:
    """From now on every operation is torch's. Returns what undoes that, for when no light value is left."""
    global torch
    torch, kind = module, module.Tensor
    own = dict(vars(kind))
    methods = {
        name: _ConvertingMethod(method)
        for name, method in (dict(vars(kind.__base__)) | own).items()
        if isinstance(method, _METHODS) and name not in _UNWRAPPED
    }
    for name, method in methods.items():
        setattr(kind, name, method)

    def end() -> None:
        global torch
        torch = None
        for name, method in methods.items():
            if vars(kind).get(name) is method:
                setattr(kind, name, own[name]) if name in own else delattr(kind, name)

    return end
