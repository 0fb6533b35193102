"""`register_reducer` and `register_state`."""

import inspect
from collections.abc import Callable
from typing import Any

from spawnloader._transfer import registry


def register_reducer(type: type[Any] | str, function: Callable[[Any], Any]) -> None:
    """Says how objects of a type, and of its subclasses, reach a worker. It comes before every other way.

    Args:
        type: The class. A string such as "pysam.AlignmentFile", its top package and its name, needs no import.
        function: Takes an object, and returns what `__reduce__` would: a callable, and the arguments with which a
            worker calls it. It may return `NotImplemented` to pass an object on. If it raises, the object stays in the
            trainer.

    Raises:
        TypeError: If `type` is neither a class nor such a string, or `function` is not callable.

    Examples:
        >>> spawnloader.register_reducer(Reader, lambda reader: (Reader, (reader.path,)))
    """
    if not (inspect.isclass(type) or (isinstance(type, str) and "." in type)):
        raise TypeError(f'type must be a class or a name such as "package.Class", but got {type!r}')
    if type in (bool, int, float, str, bytes, bytearray, list, tuple, dict, set, frozenset):
        raise TypeError(f"pickle takes no reducer for {type}")
    _require_callable(function=function)
    name = f"{type.partition('.')[0]}.{type.rpartition('.')[2]}" if isinstance(type, str) else type
    registry.register(name, function, "by its reducer", is_users=True)


def register_state(get: Callable[[], Any], set: Callable[[Any], object]) -> None:
    """Makes a setting reach workers that is not in any Python variable, such as one inside a native library.

    Args:
        get: Returns the setting. It is called in the trainer at each `iter()`, and in a worker to restore it later.
        set: Takes a value that `get` has returned, and applies it. A worker calls it before `worker_init_fn`.

    Raises:
        TypeError: If either is not callable.

    Examples:
        >>> spawnloader.register_state(gdal.GetCacheMax, gdal.SetCacheMax)
    """
    _require_callable(get=get, set=set)
    if (get, set) not in registry.states:
        registry.states.append((get, set))


def _require_callable(**arguments: Any) -> None:
    for name, value in arguments.items():
        if not callable(value):
            raise TypeError(f"{name} must be callable, but got {value!r}")


register_reducer.__module__ = register_state.__module__ = "spawnloader"
