"""Takes a class apart, to be sent by value. cloudpickle does most of that, and this adds what it loses."""

import collections.abc
import contextlib
import enum
import io
import numbers
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from cloudpickle import cloudpickle

# A class that has one of these by `register()` does not show it in its bases. Each comes before its own bases.
_ABSTRACT_CLASSES: tuple[Any, ...] = (
    *(getattr(collections.abc, prefix + name) for prefix in ("Mutable", "") for name in ("Mapping", "Sequence", "Set")),
    *(numbers.Integral, numbers.Rational, numbers.Real, numbers.Complex, numbers.Number),
    *(io.RawIOBase, io.BufferedIOBase, io.TextIOBase, io.IOBase),
)


class Body(NamedTuple):
    """What is put into the empty class. It may refer to that class."""

    attributes: dict[str, Any]
    abstract_classes: list[Any]
    members: dict[str, dict[str, Any]]  # For an enum, the attributes of each member.
    subclasses: list[type]  # Unpickling them is all that `__subclasses__()` needs.

    def fill(self, cls: Any) -> None:
        cloudpickle._class_setstate(cls, (self.attributes, {}))
        for each in self.abstract_classes:
            each.register(cls)
        for name, attributes in self.members.items():
            vars(cls[name]).update(attributes)


def take_apart(cls: Any, is_users: Callable[[type], bool], with_subclasses: bool) -> tuple[Any, tuple[Any, ...], Body]:
    """The function that makes the empty class, its arguments, and the body."""
    make, arguments, (attributes, _), *_ = cloudpickle._dynamic_class_reduce(cls)
    # It sorts the attributes and leaves out those that a base has too, but code may loop over `vars(cls)`.
    own = {name: value for name, value in vars(cls).items() if name in attributes or not name.startswith("_")}
    slots = {name for name, value in own.items() if type(value) is types.MemberDescriptorType}
    attributes = {name: value for name, value in own.items() if name not in slots} | attributes
    if "__annotate_func__" in vars(cls):  # From Python 3.14, annotations are evaluated on demand, which may fail.
        with contextlib.suppress(Exception):
            attributes["__annotations__"] = dict(cls.__annotations__)
    # Without cloudpickle's own tracking, which would revive a class from an earlier iterator.
    tracking = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS.get(cls)
    arguments = tuple(None if each is tracking else each for each in arguments)
    members = {}
    if issubclass(cls, enum.Enum):
        members = {name: _own_attributes(member) for name, member in cls.__members__.items()}
        values = {name: member.value for name, member in cls.__members__.items()}  # With the aliases.
        arguments = (*arguments[:3], values, *arguments[4:])
        attributes = {name: value for name, value in attributes.items() if name not in members}
    elif type(cls).__module__ == "_ctypes":  # Its metaclasses cannot be imported.
        make, arguments = types.new_class, (cls.__name__, cls.__bases__)
        # Setting `_fields_` makes their descriptors, and reads the other attributes.
        names = sorted(attributes, key=lambda name: name == "_fields_")
        attributes = {name: attributes[name] for name in names if type(attributes[name]).__name__ != "CField"}
    elif (maker := _maker_of(cls, is_users)) is not type(cls):
        namespace = {name: vars(cls)[name] for name in ("__module__", "__orig_bases__") if name in vars(cls)}
        make, arguments = _make_without_metaclass, (maker, type(cls), cls.__name__, cls.__bases__, namespace)
    registered = [each for each in _ABSTRACT_CLASSES if each not in cls.__mro__ and issubclass(cls, each)]
    return make, arguments, Body(attributes, registered, members, type.__subclasses__(cls) if with_subclasses else [])


def _own_attributes(member: enum.Enum) -> dict[str, Any]:
    return {name: value for name, value in vars(member).items() if not (name[0] == name[-1] == "_")}


def _maker_of(cls: type, is_users: Callable[[type], bool]) -> type:
    """The user's metaclass has run in the trainer, and what it did travels. Here it would meet an empty class."""
    if type(cls).__name__ == "_TypedDictMeta":  # It does not take the bases that it gives to its classes.
        return type
    return next(each for each in type(cls).__mro__ if not is_users(each))


def _make_without_metaclass(maker: Any, metaclass: Any, name: str, bases: Any, namespace: dict[str, Any]) -> Any:
    cls = maker.__new__(metaclass, name, bases, dict(namespace))
    maker.__init__(cls, name, bases, namespace)
    return cls
