"""Reduces things that belong to one process. A worker gets its own, as a forked one does."""

import _thread
import contextvars
import queue
import random
import struct
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from spawnloader._core.pickling import with_attributes
from spawnloader._transfer import rebuild, undo

# Each is one of a kind in its process. Copying `random._inst`, as `from random import shuffle` would, gives every
# worker the same numbers.
_SINGLETONS = (
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("torch", "default_generator"),
    ("os", "environ"),
    ("sys", "stdout"),
    ("sys", "stderr"),
    ("sys", "stdin"),
    ("loguru", "logger"),
)


def singletons() -> dict[int, tuple[Any, ...]]:
    found = ((getattr(sys.modules.get(module), name, None), module, name) for module, name in _SINGLETONS)
    return {id(value): (_attribute, (module, name)) for value, module, name in found if value is not None}


def _attribute(module: str, name: str) -> Any:
    return getattr(rebuild.module_named(module), name)


def reduce_sentinel(value: Any, is_installed: Callable[[str], bool]) -> Any:
    """An installed package compares its markers, such as `dataclasses.MISSING`, by identity."""
    names = list(sys.modules) if type(value) is object else [type(value).__module__]
    for name in names:
        for key, each in list(getattr(sys.modules.get(name), "__dict__", {}).items()):
            if each is value and is_installed(name):
                return _attribute, (name, key)
    return NotImplemented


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


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    if issubclass(kind, threading.local):
        return _reduce_thread_local
    if (kind.__module__, kind.__name__) == ("concurrent.futures.thread", "ThreadPoolExecutor"):
        return _reduce_executor
    return _REDUCERS.get(kind)


def fill_attributes(value: Any, state: Any) -> None:
    """What pickle does, but without asking the empty object's `__getattr__` for a `__setstate__`."""
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        object.__getattribute__(value, "__dict__").update(attributes)
    for name, each in (slots or {}).items():
        object.__setattr__(value, name, each)


def _be_own_attributes(value: Any, _state: Any) -> None:
    object.__setattr__(value, "__dict__", value)


def reduce_delegating(value: Any) -> Any:
    """For a wrapper with a `__getattr__`, which works under fork and recurses for ever when it is unpickled."""
    reduced = value.__reduce_ex__(5)
    if isinstance(reduced, str) or len(reduced) < 3 or len(reduced) == 6 or reduced[2] is None:
        return reduced
    return *(*reduced, None, None)[:5], fill_attributes


def reduce_attribute_dict(value: Any) -> Any:
    """For a dict that is its own `__dict__`."""
    is_own = getattr(value, "__dict__", None) is value
    if not is_own:
        return NotImplemented
    return dict.__new__, (type(value),), True, None, iter(dict.items(value)), _be_own_attributes


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    _thread.LockType: lambda _: (_lock, ()),
    type(threading.RLock()): lambda _: (_reentrant_lock, ()),
    queue.SimpleQueue: lambda _: (queue.SimpleQueue, ()),
    random.SystemRandom: lambda _: (random.SystemRandom, ()),
    struct.Struct: lambda each: (struct.Struct, (each.format,)),
    contextvars.ContextVar: _reduce_context_variable,
    weakref.ref: _reduce_weak,
    weakref.ProxyType: _reduce_weak_proxy,
    weakref.CallableProxyType: _reduce_weak_proxy,
    weakref.WeakKeyDictionary: lambda each: (weakref.WeakKeyDictionary, (), None, None, iter(list(each.items()))),
    weakref.WeakValueDictionary: lambda each: (weakref.WeakValueDictionary, (), None, None, iter(list(each.items()))),
}
