"""Tells whether the program has patched the code that a native step would stand in for."""

import functools
import sys
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine.recipe import Unsupported

_LIBRARIES = sys.stdlib_module_names - {"unittest"} | {
    *("torch", "torchvision", "timm", "PIL", "numpy", "typing_extensions", "spawnloader")
}
# It equals another only for the same code. It holds the functions, because a freed one's id goes to another.
Code = tuple[Any, ...]


def is_foreign(value: Any) -> bool:
    """Whether calling it may run code from outside the libraries."""
    if isinstance(value, staticmethod | classmethod):
        value = value.__func__
    elif isinstance(value, property):
        value = value.fget
    if isinstance(value, functools.partial | functools.partialmethod):
        return True
    if not callable(value):
        return False
    value = getattr(value, "__func__", value)
    if isinstance(value, FunctionType):
        home = value.__globals__.get("__name__")  # A wrapper may have copied `__module__` from the original.
    else:
        home = (value if isinstance(value, type) else type(value)).__module__
    wrapped = None if isinstance(value, type) else getattr(value, "__dict__", {}).get("__wrapped__")
    return str(home).partition(".")[0] not in _LIBRARIES or (wrapped is not None and is_foreign(wrapped))


def _without_hook(function: FunctionType) -> Any:
    is_ours = str(function.__globals__.get("__name__")).startswith("spawnloader.")
    return getattr(function, "__wrapped__", function) if is_ours else function


def _check(namespaces: Iterable[tuple[str, dict[str, Any]]]) -> Code:
    """Raises if a value is foreign. The result changes when one is replaced by another library function."""
    code = []
    for owner, namespace in namespaces:
        for name, value in namespace.items():
            if is_foreign(value):
                raise Unsupported(f"{owner}.{name} has been patched")
            original = _without_hook(value) if type(value) is FunctionType else value
            code.append(original if type(original) is FunctionType else id(original))
    return tuple(code)


def check_class(cls: type) -> Code:
    return _check((base.__name__, vision_internals.members_of(base)) for base in cls.__mro__[:-1])


def check_module(module: Any) -> Code:
    return _check([(module.__name__, {name: value for name, value in vars(module).items() if callable(value)})])


def check_transform_code() -> Code:
    """Checks the functions of torchvision, Pillow and torch that transforms call."""
    return _check(vision_internals.transform_code())


def check_image_code() -> Code:
    """Checks the code of Pillow that lazy images run or stand in for."""
    return _check(vision_internals.image_code())


def check_format(cls: type) -> Code:
    """Checks one of Pillow's classes of image files, down to `ImageFile`."""
    return _check((base.__name__, dict(vars(base))) for base in cls.__mro__ if base.__module__.endswith("Plugin"))


def check_folder_code() -> Code:
    """Checks the code that opens and decodes a file for an `ImageFolder`."""
    return _check(vision_internals.folder_code())


def holds(check: Callable[..., object], *arguments: Any) -> bool:
    try:
        check(*arguments)
    except Unsupported:
        return False
    return True


def library_name(cls: type, package: str) -> str:
    """The name of a class that the package defines, and "" for any other class."""
    module = cls.__module__
    is_own = isinstance(module, str) and module.startswith(package)
    return cls.__name__ if is_own and getattr(sys.modules.get(module), cls.__name__, None) is cls else ""
