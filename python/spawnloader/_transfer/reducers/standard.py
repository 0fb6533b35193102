"""Reducers for the standard library. What belongs to one process is made anew, as a forked worker has its own."""

import _thread
import contextvars
import functools
import gc
import itertools
import logging
import pickle
import queue
import random
import struct
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

from spawnloader import _native
from spawnloader._compat import cloudpickle_internals, stdlib_internals
from spawnloader._core.introspection import attributes_of
from spawnloader._core.pickling import Call, with_attributes
from spawnloader._transfer import context, instances, iterators, modules, own_ways, registry, snapshots, undo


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


def _reduce_buffer(buffer: pickle.PickleBuffer) -> Any:
    """A type that hands over its own memory gets it back as a view of the shared copy."""
    view = buffer.raw()
    if not view.nbytes:
        return bytes if view.readonly else bytearray, ()
    span = _native.address_of(view), _native.address_of(view) + view.nbytes
    context.current().spans.add(span, view)
    return _buffer, (span, view.readonly)


def _buffer(span: snapshots.Range, is_read_only: bool) -> memoryview:
    return snapshots.memory_of(span).toreadonly() if is_read_only else snapshots.memory_of(span)


def _lock() -> Any:
    return threading.Lock()


def _reentrant_lock() -> Any:
    return threading.RLock()


def _reduce_thread_local(local: threading.local) -> Any:
    return with_attributes(_thread_local, (type(local),), dict(context.current().attributes_of_local(local)))


def _thread_local(kind: type[threading.local]) -> threading.local:
    return kind.__new__(kind)


def _reduce_executor(executor: Any) -> Any:
    return _executor, (type(executor), stdlib_internals.executor_arguments(executor))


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


def _reduce_type_name(value: Any) -> Any:
    """These pickle by their name, which a script's host does not have."""
    kind: Any = type(value)
    if value.__module__ != "typing" and not modules.is_users(value.__module__):
        return NotImplemented
    if kind.__name__ == "TypeAliasType":
        return functools.partial(kind, type_params=value.__type_params__), (value.__name__, value.__value__)
    return kind, (value.__name__, *([value.__supertype__] if kind.__name__ == "NewType" else []))


def _reduce_type_variable(value: Any) -> Any:
    home = sys.modules.get(value.__module__)
    is_named = attributes_of(home).get(value.__name__) is value
    if is_named and not modules.is_users(value.__module__):
        return value.__name__
    kind: Any = type(value)
    names = ["bound", "covariant", "contravariant"]
    names += ["infer_variance"] * (sys.version_info >= (3, 12)) + ["default"] * (sys.version_info >= (3, 13))
    keywords = {name: getattr(value, f"__{name}__") for name in names}
    return functools.partial(kind, **keywords), (value.__name__, *value.__constraints__)


def _reduce_logger(logger: logging.Logger) -> Any:
    """One that `getLogger` does not know is copied. As for the others, its handlers stay behind."""
    if logger is logging.root or logging.root.manager.loggerDict.get(logger.name) is logger:
        return logging.getLogger, (None if logger is logging.root else logger.name,)
    handlers = [Call(logging.NullHandler)] if logger.handlers else []
    attributes = {name: each for name, each in vars(logger).items() if name != "manager"}
    return with_attributes(object.__new__, (type(logger),), attributes | {"handlers": handlers, "_cache": {}})


def _reduce_exception(error: BaseException) -> Any:
    """pickle would call the class with `args`, which a subclass's `__init__` may not take."""
    base: Any = next(each for each in type(error).__mro__ if instances.is_native(each))
    _, arguments, *state = base.__reduce__(error)
    return with_attributes(own_ways.construct_as, (base, type(error), arguments), dict(*state))


def _refuse_library(_library: Any) -> Any:
    raise TypeError("a loaded library has state of its own, and its handle is an address in this process")


def _rule(kind: Any) -> registry.Entry | None:
    if issubclass(kind, BaseException) and all(instances.is_native(owner) for owner, _ in instances.own_ways(kind)):
        return registry.Entry(_reduce_exception)
    if reduce := cloudpickle_internals.reducer_for(kind):
        return registry.Entry(reduce)
    return registry.Entry(kind._reduce_for_worker, "shared") if hasattr(kind, "_reduce_for_worker") else None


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
    itertools.count: iterators.reduce,
    itertools.cycle: iterators.reduce,
    logging.Logger: _reduce_logger,
    pickle.PickleBuffer: _reduce_buffer,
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
