"""Helpers for building the reductions that a pickler takes."""

from collections.abc import Callable
from typing import Any

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
OWN_WAY_TO_PICKLE = frozenset(
    ["__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__", "__getnewargs_ex__"]
)


class Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class Reduction:
    """Unpickles by these parts, which are what `__reduce__` returns."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __reduce__(self) -> tuple[Any, ...]:
        return self._parts


def same(value: Any) -> Any:
    return value


def with_attributes(function: Callable[..., Any], arguments: Any, attributes: dict[str, Any]) -> tuple[Any, ...]:
    """A reduction that sets the attributes without asking the object's own `__setstate__`."""
    return function, arguments, attributes or None, None, None, _fill


def _fill(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


def fill_attributes(value: Any, state: Any) -> None:
    """Does what pickle does, but without asking the empty object's `__getattr__` for a `__setstate__`."""
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        object.__getattribute__(value, "__dict__").update(attributes)
    for name, each in (slots or {}).items():
        object.__setattr__(value, name, each)


def is_static(cls: type) -> bool:
    """Whether the class is part of a native library, and not made at run time."""
    return not cls.__flags__ & _HEAP_TYPE


def is_immutable(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)
