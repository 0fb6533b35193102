"""Takes a class apart, to be sent by value. Its metaclass has run in the trainer, and what that did travels."""

import collections.abc
import contextlib
import enum
import functools
import io
import numbers
import types
from typing import Any, NamedTuple

from spawnloader._compat import class_internals
from spawnloader._core.introspection import is_a, is_constant, is_dunder

# A class that has one of these by `register()` does not show it in its bases. Each comes before its own bases.
_ABSTRACT_CLASSES: tuple[Any, ...] = (
    *(getattr(collections.abc, prefix + name) for prefix in ("Mutable", "") for name in ("Mapping", "Sequence", "Set")),
    *(numbers.Integral, numbers.Rational, numbers.Real, numbers.Complex, numbers.Number),
    *(io.RawIOBase, io.BufferedIOBase, io.TextIOBase, io.IOBase),
)
_METHODS = (types.FunctionType, staticmethod, classmethod, property, functools.cached_property)
_MADE_WITH_THE_CLASS = (class_internals.IMPLEMENTATION, "__annotate_func__", "__annotations_cache__", "__slotnames__")


class Parts(NamedTuple):
    namespace: dict[str, Any]  # What the class is made with.
    code: dict[str, Any]  # Methods and constants, which an instance may need while it is loaded.
    data: dict[str, Any]
    registrations: list[tuple[Any, Any]]  # Pairs of an abstract class and its virtual subclass.


def take_apart(cls: Any) -> Parts:
    own = {name: value for name, value in vars(cls).items() if not _is_made_with(cls, name, value)}
    if "__annotate_func__" in vars(cls):  # From Python 3.14, annotations are evaluated on demand, which may fail.
        with contextlib.suppress(Exception):
            own["__annotations__"] = dict(cls.__annotations__)
    # Each name is there from the start, because code may loop over `vars(cls)`. ctypes would read them too early.
    namespace: dict[str, Any] = {
        name: None for name in own if not is_dunder(name) and type(cls).__module__ != "_ctypes"
    }
    namespace |= {name: own.pop(name) for name in ("__module__", "__doc__") if is_constant(own.get(name, []))}
    namespace["__qualname__"] = cls.__qualname__
    if "__slots__" in own:
        slots = own["__slots__"]
        namespace["__slots__"] = (slots,) if isinstance(slots, str) else tuple(slots)
    code = {name: each for name, each in own.items() if is_constant(each) or is_a(each, _METHODS)}
    # Setting `_fields_` makes the descriptors of a ctypes structure, and reads its other attributes.
    data = {name: own[name] for name in sorted(own.keys() - code.keys(), key=lambda name: (name == "_fields_", name))}
    if is_a(cls, enum.EnumMeta):  # Members are hashed by their names, so they come before the tables that hold them.
        data = {name: each for name, each in data.items() if type(each) is cls} | data
    registrations = [(each, cls) for each in _ABSTRACT_CLASSES if each not in cls.__mro__ and _is_subclass(cls, each)]
    return Parts(namespace, code, data, registrations + [(cls, each) for each in class_internals.registered_with(cls)])


def _is_subclass(cls: type, abstract: type) -> bool:
    try:
        return issubclass(cls, abstract)
    except Exception:  # A subclass of the abstract class may have a hook that fails.
        return False


def _is_made_with(cls: type, name: str, value: Any) -> bool:
    if is_a(value, types.MemberDescriptorType | types.GetSetDescriptorType):
        return bool(value.__objclass__ is cls)
    return name in _MADE_WITH_THE_CLASS or type(value).__name__ == "CField"
