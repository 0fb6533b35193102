"""Reducers for the standard library. What belongs to one process is made anew, as a forked worker has its own."""

import _thread
import contextvars
import functools
import gc
import queue
import random
import struct
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from types import MappingProxyType, ModuleType
from typing import Any

from cloudpickle import cloudpickle

from spawnloader._core.introspection import attributes_of
from spawnloader._core.pickling import fill_attributes, with_attributes
from spawnloader._transfer import finalizers, instances, registry, undo
from spawnloader._transfer.code import deferred, sources


def _reduce_sentinel(value: Any) -> Any:
    """An installed package compares its markers, such as `dataclasses.MISSING`, by identity."""
    if attributes_of(value) or getattr(value, "__slots__", None):
        return NotImplemented
    for name in list(sys.modules) if type(value) is object else [type(value).__module__]:
        for key, each in list(attributes_of(sys.modules.get(name)).items()):
            if each is value and _is_installed(name):
                return deferred.attribute, (name, key)
    return NotImplemented


def _is_installed(module: str) -> bool:
    return sources.Catalogue().kind(module) is sources.Kind.INSTALLED


def _reduce_view(view: Any) -> Any:
    """A view follows its dict, so the dict travels."""
    [mapping] = gc.get_referents(view)
    if type(view) is MappingProxyType:
        return _proxy, (mapping,)
    owner = OrderedDict if type(view).__name__.startswith("odict") else dict
    return getattr(owner, type(view).__name__.partition("_")[2]), (mapping,)


def _proxy(mapping: Any) -> Any:
    return MappingProxyType(mapping)


def _reduce_simple_queue(items: "queue.SimpleQueue[Any]") -> Any:
    contents = [items.get_nowait() for _ in range(items.qsize())]
    _put_all(items, contents)
    return queue.SimpleQueue, (), contents or None, None, None, _put_all


def _put_all(items: "queue.SimpleQueue[Any]", contents: list[Any]) -> None:
    for each in contents:
        items.put(each)


def _reduce_memory_view(view: memoryview) -> Any:
    """It goes as an array does, so it keeps its format and still aliases its owner's other views."""
    import numpy as np

    return memoryview, (np.asarray(view),)


def _lock() -> Any:
    return threading.Lock()


def _reentrant_lock() -> Any:
    return threading.RLock()


def _reduce_thread_local(local: threading.local) -> Any:
    return with_attributes(_thread_local, (type(local),), dict(vars(local)))


def _thread_local(kind: type[threading.local]) -> threading.local:
    return kind.__new__(kind)


def _reduce_executor(executor: Any) -> Any:
    arguments = (executor._max_workers, executor._thread_name_prefix)
    return _executor, (
        type(executor),
        (*arguments, getattr(executor, "_initializer", None), getattr(executor, "_initargs", ())),
    )


def _executor(kind: Any, arguments: tuple[Any, ...]) -> Any:
    executor = kind(*arguments)
    undo.later(lambda: executor.shutdown(cancel_futures=True))
    return executor


def _reduce_weak(reference: Any) -> Any:
    return _weak, (type(reference), reference())


def _reduce_weak_proxy(proxy: Any) -> Any:
    return _weak, (weakref.proxy, proxy.__repr__.__self__)


def _weak(make: Callable[[Any], Any], target: Any) -> Any:
    if target is None:
        return weakref.ref(set())  # Dead at once, as the original is.
    undo.later(lambda: target)  # Whatever kept it alive in the trainer may not have come along.
    return make(target)


def _reduce_context_variable(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return _context_variable, (variable.name, [variable.get()])
    except LookupError:
        return _context_variable, (variable.name, [])


def _context_variable(name: str, value: list[Any]) -> Any:
    return contextvars.ContextVar(name, **({"default": value[0]} if value else {}))


def _be_own_attributes(value: Any, _state: Any) -> None:
    object.__setattr__(value, "__dict__", value)


def _reduce_delegating(value: Any) -> Any:
    """For a wrapper with a `__getattr__`, which works under fork and recurses for ever when it is unpickled."""
    reduced = value.__reduce_ex__(5)
    if finalizers.must_be_skipped(type(value)):
        reduced = finalizers.skipping(reduced)
    if isinstance(reduced, str) or len(reduced) < 3 or len(reduced) == 6 or reduced[2] is None:
        return reduced
    return *(*reduced, None, None)[:5], fill_attributes


def _reduce_attribute_dict(value: Any) -> Any:
    """For a dict that is its own `__dict__`."""
    is_own = getattr(value, "__dict__", None) is value
    if not is_own:
        return NotImplemented
    return dict.__new__, (type(value),), True, None, iter(dict.items(value)), _be_own_attributes


def _reduce_type_name(value: Any) -> Any:
    """These pickle by their name, which a script's host does not have."""
    kind: Any = type(value)
    if value.__module__ != "typing" and _is_installed(value.__module__):
        return NotImplemented
    if kind.__name__ == "TypeAliasType":
        return functools.partial(kind, type_params=value.__type_params__), (value.__name__, value.__value__)
    return kind, (value.__name__, *([value.__supertype__] if kind.__name__ == "NewType" else []))


def _reduce_type_variable(value: Any) -> Any:
    if not getattr(value, "__infer_variance__", False):
        return cloudpickle._typevar_reduce(value)
    # It comes from `class Box[T]`, and cloudpickle would make it invariant.
    keywords = {name: getattr(value, f"__{name}__") for name in ("bound", "default") if hasattr(value, f"__{name}__")}
    kind: Any = type(value)
    return functools.partial(kind, infer_variance=True, **keywords), (value.__name__, *value.__constraints__)


def _refuse_library(_library: Any) -> Any:
    raise TypeError("a loaded library has state of its own, and its handle is an address in this process")


def _rule(kind: Any) -> registry.Entry | None:
    if issubclass(kind, type | ModuleType):
        return None
    if kind in cloudpickle.Pickler._dispatch_table:  # It knows the parts of functions and classes, and loggers.
        return registry.Entry(cloudpickle.Pickler._dispatch_table[kind])
    if hasattr(kind, "_reduce_for_worker"):
        return registry.Entry(kind._reduce_for_worker, "shared")
    if hasattr(kind, "__setstate__") or instances.base_of(kind, sources.Catalogue().is_users):
        return None
    if hasattr(kind, "__getattr__"):
        return registry.Entry(_reduce_delegating)
    if issubclass(kind, dict) and kind.__reduce__ is dict.__reduce__:
        return registry.Entry(_reduce_attribute_dict)
    module = attributes_of(sys.modules.get(kind.__module__))
    has_sentinel = kind is object or any(type(each) is kind for each in list(module.values()))
    return registry.Entry(_reduce_sentinel) if has_sentinel and kind.__new__ is object.__new__ else None


_MADE_ANEW: dict[Any, Callable[[Any], Any]] = {
    _thread.LockType: lambda _: (_lock, ()),
    type(threading.RLock()): lambda _: (_reentrant_lock, ()),
    threading.local: _reduce_thread_local,
    "concurrent.ThreadPoolExecutor": _reduce_executor,
    queue.SimpleQueue: _reduce_simple_queue,
    random.SystemRandom: lambda _: (random.SystemRandom, ()),
    contextvars.ContextVar: _reduce_context_variable,
}
_BY_VALUE: dict[Any, Callable[[Any], Any]] = {
    **{
        type(view()): _reduce_view
        for each in (dict[Any, Any](), OrderedDict[Any, Any]())
        for view in (each.keys, each.values, each.items)
    },
    **{f"typing.{name}": _reduce_type_name for name in ("NewType", "ParamSpec", "TypeAliasType", "TypeVarTuple")},
    "typing.TypeVar": _reduce_type_variable,
    # From Python 3.14 pickle cannot make it, because its `__new__` needs the function.
    functools.partialmethod: lambda each: with_attributes(object.__new__, (type(each),), vars(each)),
    MappingProxyType: _reduce_view,
    memoryview: _reduce_memory_view,
    struct.Struct: lambda each: (struct.Struct, (each.format,)),
    weakref.ref: _reduce_weak,
    weakref.ProxyType: _reduce_weak_proxy,
    weakref.CallableProxyType: _reduce_weak_proxy,
    weakref.WeakKeyDictionary: lambda each: (weakref.WeakKeyDictionary, (), None, None, iter(list(each.items()))),
    weakref.WeakValueDictionary: lambda each: (weakref.WeakValueDictionary, (), None, None, iter(list(each.items()))),
}
for _kind, _reduce in (_MADE_ANEW | _BY_VALUE).items():
    registry.register(_kind, _reduce, "made anew" if _kind in _MADE_ANEW else "")
registry.register("ctypes.CDLL", _refuse_library)
registry.register_rule(_rule)
