"""The receiving half of `send/definitions.py`: makes functions and classes again, without running their source."""

import abc
import contextlib
import functools
import gc
import marshal
import sys
from collections.abc import Callable, Iterator
from types import (
    BuiltinFunctionType,
    CellType,
    ClassMethodDescriptorType,
    FunctionType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from spawnloader._compat import class_internals
from spawnloader._core import definition_ids
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.introspection import ABSENT, attributes_of, is_constant, lookup
from spawnloader._core.pickling import fill_attributes, is_immutable
from spawnloader._transfer import caches, instances, own_ways, undo
from spawnloader._transfer.imports import deferred
from spawnloader._transfer.remote import fetching

# `type` keeps these in the class's dict, or must hear of them.
_SET_THROUGH_TYPE = ("__abstractmethods__", "__annotations__", "__doc__", "__module__", "__type_params__")
_unfinished: set[int] = set()
# In a host: what the trainer's state has replaced in installed modules, by module and name.
originals: dict[tuple[str, str], Any] = {}


def forget() -> None:
    _unfinished.clear()
    originals.clear()


def ignore(_value: Any, _steps: Any) -> None:
    """The steps have done their work as they were loaded."""


def build(value: Any, parts: tuple[Any, ...]) -> None:
    """Does what pickle does with the last four parts of a reduction."""
    state, items, pairs, setter, left_out = parts
    if items and hasattr(type(value), "extend"):
        value.extend(items)
    for item in () if hasattr(type(value), "extend") else items:
        value.append(item)
    for key, item in pairs:
        value[key] = item
    if state is not None and setter is None and lookup(value, "__setstate__") is not ABSENT:
        value.__setstate__(state)
    elif state is not None:
        (setter or fill_attributes)(value, state)
    if left_out:
        own_ways.fill_left_out(value, left_out)


def add_if_missing(place: tuple[str, str, str], value: Any) -> None:
    module, owner, name = place

    def add() -> None:
        target = lookup(sys.modules[module], owner) if owner else sys.modules[module]
        if target is not ABSENT and lookup(target, name) is ABSENT:
            undo.replace(target, name, value)

    undo.later(when_imported(module, add))


def unpatched(module: str, name: str) -> Any:
    """A native function that the user's code has replaced in its module, and kept to call."""
    return originals.get((module, name)) or getattr(deferred.module_named(module), name)


def new_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, contents: tuple[Any]) -> None:
    [cell.cell_contents] = contents


def _existing(number: int, script_name: str | None) -> Any:
    found = definition_ids.find(number)
    if found is None and script_name and not definition_ids.script_is_elsewhere:
        # It comes from a forked child, which numbered it after the fork.
        return vars(sys.modules["__main__"]).get(script_name)
    return found


def _adopt(number: int, copy: Any) -> Any:
    definition_ids.adopt(number, copy)
    _unfinished.add(id(copy))
    return copy


def new_function(number: int, script_name: str | None, code: bytes, module: ModuleType, cells: Any) -> Any:
    found = _existing(number, script_name)
    return found or _adopt(number, FunctionType(marshal.loads(code), attributes_of(module), None, None, cells))


def fill_function(function: FunctionType, attributes: dict[str, Any]) -> None:
    if id(function) in _unfinished:
        _unfinished.remove(id(function))
        for name, value in attributes.items():
            setattr(function, name, value)


class LateAnnotations(dict[str, Any]):
    """A function's annotations, which are fetched when first read. They may name anything, and are seldom used."""

    __slots__ = ("_number",)

    def __init__(self, number: int) -> None:
        self._number: int | None = number

    def _fetch(self) -> None:
        if (number := self._number) is not None:
            self._number = None
            dict.update(self, fetching.fetch(fetching.ANNOTATIONS, number))

    def __reduce__(self) -> Any:
        return dict, (self.copy(),)


def _fetching_first(method: Any) -> Callable[..., Any]:
    def call(self: LateAnnotations, *args: Any, **kwargs: Any) -> Any:
        self._fetch()
        return method(self, *args, **kwargs)

    return call


for _name, _method in vars(dict).items():
    if hasattr(_method, "__objclass__") and _name not in (
        "__init__",
        "__getattribute__",
        "fromkeys",
        "__class_getitem__",
    ):
        setattr(LateAnnotations, _name, _fetching_first(_method))


def new_cached(function: Callable[..., Any], **parameters: Any) -> Any:
    return functools.lru_cache(**parameters)(function)


def fill_cached(cached: Any, state: tuple[Any, Any]) -> None:
    vars(cached).update(state[0])
    caches.fill(cached, state[1])


def new_class(number: int, script_name: str | None, metaclass: Any, name: str, bases: Any, namespace: Any) -> Any:
    if (found := _existing(number, script_name)) is not None:
        return found
    arguments = name, bases, dict(namespace)
    with _without_subclass_hooks(bases):
        cls = _native_method(metaclass, "__new__", BuiltinFunctionType)(metaclass, *arguments)
        _native_method(metaclass, "__init__", WrapperDescriptorType)(cls, *arguments)
    class_internals.initialise(cls)
    return _adopt(number, cls)


def _native_method(metaclass: type, name: str, kind: type) -> Any:
    return next(found for each in metaclass.__mro__ if type(found := vars(each).get(name)) is kind)


def set_attributes(cls: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items() if id(cls) in _unfinished else ():
        if name not in _SET_THROUGH_TYPE and hasattr(type(lookup(type(cls), name)), "__set__"):
            gc.get_referents(vars(cls))[0][name] = value  # Setting it would run the metaclass's descriptor.
            name, value = "__module__", vars(cls)["__module__"]  # Any change makes Python forget its lookups.
        _native_method(type(cls), "__setattr__", WrapperDescriptorType)(cls, name, value)


def finish_class(cls: type, registrations: list[tuple[Any, Any]]) -> None:
    for abstract, subclass in registrations if id(cls) in _unfinished else ():
        abc.ABCMeta.register(abstract, subclass)
    _unfinished.discard(id(cls))


def order_subclasses(base: type, trainers: list[Any]) -> None:
    """Setting a class's bases puts it last among their subclasses. The worker's own come after the trainer's."""
    known = set(map(id, trainers))
    present: list[type] = type.__subclasses__(base)
    for each in (*trainers, *(each for each in present if id(each) not in known)):
        type.__setattr__(each, "__bases__", each.__bases__)


def new_member(name: str, arguments: tuple[Any, ...]) -> Any:
    """A member of an enum. One that has come with its class already must stay the only one."""
    members = vars(arguments[0]).get("_member_map_") or {}
    if is_constant(name) and name in members:
        return members[name]
    member = instances.new(*arguments)
    _unfinished.add(id(member))
    return member


def fill_member(member: Any, state: tuple[Any, ...]) -> None:
    if id(member) in _unfinished:
        _unfinished.remove(id(member))
        instances.fill(member, state)


@contextlib.contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    """They ran in the trainer, and what they did travels. Here they would meet a class that is still empty."""
    hooks = {
        id(base): (base, hook)
        for direct in bases
        for base in direct.__mro__
        # From Python 3.12, that of `typing.Generic` is native.
        if type(hook := vars(base).get("__init_subclass__")) in (classmethod, ClassMethodDescriptorType)
        and not is_immutable(base)
    }
    try:
        for base, _ in hooks.values():
            undo.put(base, "__init_subclass__", classmethod(lambda _cls, **_: None))
        yield
    finally:
        for base, hook in hooks.values():
            undo.put(base, "__init_subclass__", hook)
