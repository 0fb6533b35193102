"""Copies an instance of a class that is written in Python without running that class's code, as a fork does.

pickle calls a subclass's `__new__`, `__init__`, `append` or `__setitem__` as if it were the built-in one, and may hash
an object before it has its attributes. A class that was not written for pickle then fails, or gets other contents.
"""

from collections import OrderedDict, defaultdict, deque
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any

from spawnloader import _native
from spawnloader._core.introspection import attributes_of, is_constant, lookup, slot, slots_of
from spawnloader._core.pickling import OWN_WAY_TO_PICKLE, is_static

_ONLY_FOR_NATIVE_TYPES = 1 << 7 | 1 << 8  # The flags of a type that cannot be called, or changed.
_CONSTANTS = (bytes, complex, float, int, str, tuple)
_BASES = (*_CONSTANTS, frozenset, OrderedDict, defaultdict, deque, dict, list, set, SimpleNamespace, object)


def is_native(kind: type) -> bool:
    return (
        is_static(kind)
        or bool(kind.__flags__ & _ONLY_FOR_NATIVE_TYPES)
        or type(vars(kind).get("__new__")) is BuiltinFunctionType
    )


def base_of(kind: type) -> type | None:
    """The built-in class to copy an instance by. None if it has another native part."""
    base = next(each for each in kind.__mro__ if any(each is known for known in _BASES))
    is_copyable = not any(is_native(each) for each in kind.__mro__ if each not in base.__mro__ and _adds_state(each))
    return base if is_copyable else None


def _adds_state(kind: type) -> bool:
    return kind.__module__ != "typing"  # `Generic` is native from Python 3.12.


def own_ways(kind: type) -> list[tuple[type, str]]:
    """The methods by which the class has a way of its own to pickle, each with the class that defines it."""
    base = base_of(kind) or object
    # A named tuple's and a Counter's only rebuild what they hold.
    classes = (each for each in kind.__mro__ if each not in base.__mro__ and "_field_defaults" not in vars(each))
    found = ((each, name) for each in classes for name in OWN_WAY_TO_PICKLE if vars(each).get(name) is not None)
    return [(each, name) for each, name in found if (each.__module__, each.__name__) != ("collections", "Counter")]


def has_own_hash(kind: type, base: type) -> bool:
    found = lookup(kind, "__hash__")
    return found is not None and found is not object.__hash__ and found is not base.__hash__


def reduce(value: Any, base: Any) -> tuple[Any, ...]:
    kind, slots = type(value), slots_of(value)
    attributes = attributes_of(value) if kind.__dictoffset__ else None
    arguments = base.__getnewargs__(value) if base in _CONSTANTS else ()
    if base is frozenset:
        arguments = (list(frozenset.__iter__(value)),)
    # These are set at once, because a set or dict in a cycle hashes the object before its other parts exist.
    early = None
    if has_own_hash(kind, base):
        early = tuple(
            {key: each for key, each in part.items() if is_constant(each)} for part in (attributes or {}, slots)
        )
    items = _items(value, base)
    state = (base, items, attributes, slots) if items is not None or attributes is not None or slots else None
    return new, (kind, base, arguments, early), state, None, None, fill


def _items(value: Any, base: Any) -> Any:
    """The arguments of the base's `__init__`."""
    if base is OrderedDict:
        return ({key: dict.__getitem__(value, key) for key in OrderedDict.__iter__(value)},)
    if issubclass(base, dict):
        pairs = dict(dict.items(value))
        return (defaultdict.default_factory.__get__(value), pairs) if base is defaultdict else (pairs,)  # type: ignore[misc, union-attr]
    if base in (deque, list, set):
        return list(base.__iter__(value)), *([value.maxlen] if base is deque else [])
    return None


def new(kind: type, base: Any, arguments: tuple[Any, ...], early: Any) -> Any:
    value = base.__new__(kind, *arguments)
    if early:
        attributes_of(value).update(early[0])
        _set_slots(value, early[1])
    return value


def fill(value: Any, state: tuple[Any, ...]) -> None:
    base, items, attributes, slots = state
    if base is OrderedDict:  # Its `__init__` calls the subclass's `__setitem__`.
        for key, each in items[0].items():
            OrderedDict.__setitem__(value, key, each)
    elif items is not None:
        base.__init__(value, *items)
    if base is SimpleNamespace:  # Its dict cannot be replaced.
        attributes_of(value).update(attributes)
    elif attributes is not None:
        object.__setattr__(value, "__dict__", attributes)
    _set_slots(value, slots)


def _set_slots(value: Any, slots: dict[str, Any]) -> None:
    for name, each in slots.items():
        slot(type(value), name).__set__(value, each)


def has_finalizer(kind: type) -> bool:
    """A native one does not count, since it frees only the copy's own memory and handles."""
    return type(lookup(kind, "__del__")) is FunctionType


def never_finalized(value: Any, reduced: Any) -> Any:
    """A forked worker exits without running `__del__`, which often removes a file that the trainer still needs."""
    is_finalized = type(reduced) is tuple and has_finalizer(type(value))
    return (_without_finalizer, reduced[:2], *reduced[2:]) if is_finalized else reduced


def _without_finalizer(make: Any, arguments: tuple[Any, ...]) -> Any:
    _native.skip_finalizer(value := make(*arguments))
    return value
