"""Copies an instance of the user's class without running that class's code, as a fork does.

pickle calls a subclass's `__new__`, `__init__`, `append` or `__setitem__` as if it were the built-in one, and may hash
an object before it has its attributes. A class that was not written for pickle then fails, or gets other contents.
"""

import copyreg
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from spawnloader._core.introspection import attributes_of, is_constant
from spawnloader._core.pickling import OWN_WAY_TO_PICKLE, fill_attributes, is_static

_CONSTANTS = (bytes, complex, float, int, str, tuple)
_BASES = (*_CONSTANTS, frozenset, Counter, OrderedDict, defaultdict, deque, dict, list, set, object)


def base_of(kind: type, is_users: Callable[[type], bool]) -> type | None:
    """The built-in class to copy an instance by. None if pickle will do, or if a class has a way of its own."""
    if is_static(kind) or not is_users(kind):
        return None
    base = next(each for each in kind.__mro__ if each in _BASES)
    # A named tuple's own methods do what tuple's do.
    others = [each for each in kind.__mro__ if each not in base.__mro__ and "_field_defaults" not in vars(each)]
    defined = {name for each in others for name, member in vars(each).items() if member is not None}
    # A library's `__new__` may make native state, or look up an object that must stay the only one.
    has_foreign_part = any(is_static(each) or ("__new__" in vars(each) and not is_users(each)) for each in others)
    if has_foreign_part or not others or not defined.isdisjoint(OWN_WAY_TO_PICKLE):
        return None
    return None if base is object and defined.isdisjoint(("__new__", "__hash__")) else base


def reduce(value: Any, base: Any) -> tuple[Any, ...]:
    kind, attributes, slots = type(value), attributes_of(value), {}
    for name in vars(copyreg)["_slotnames"](kind):
        try:
            slots[name] = object.__getattribute__(value, name)
        except AttributeError:
            continue
    arguments = base.__getnewargs__(value) if base in _CONSTANTS else ()
    if base is frozenset:
        arguments = (list(frozenset.__iter__(value)),)
    # These are set at once, because a set or dict in a cycle hashes the object before its other parts exist.
    constants = tuple({name: each for name, each in part.items() if is_constant(each)} for part in (attributes, slots))
    return _new, (kind, base, arguments, constants), (base, _items(value, base), attributes, slots), None, None, _fill


def _items(value: Any, base: Any) -> Any:
    """The arguments of the base's `__init__`."""
    if issubclass(base, dict):
        pairs = {key: dict.__getitem__(value, key) for key in base.__iter__(value)}
        return (value.default_factory, pairs) if base is defaultdict else (pairs,)
    if base in (deque, list, set):
        return list(base.__iter__(value)), *([value.maxlen] if base is deque else [])
    return None


def _new(kind: type, base: Any, arguments: tuple[Any, ...], constants: Any) -> Any:
    value = base.__new__(kind, *arguments)
    fill_attributes(value, constants)
    return value


def _fill(value: Any, state: tuple[Any, ...]) -> None:
    base, items, attributes, slots = state
    if base is OrderedDict:  # Its `__init__` calls the subclass's `__setitem__`.
        for key, each in items[0].items():
            OrderedDict.__setitem__(value, key, each)
    elif items is not None:
        (dict if base is Counter else base).__init__(value, *items)
    if attributes is value:
        object.__setattr__(value, "__dict__", value)
    elif attributes:
        attributes_of(value).clear()  # So that they get their order back.
    fill_attributes(value, (attributes, slots))
