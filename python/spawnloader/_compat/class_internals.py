"""The private state of abstract classes, and of `threading.local`."""

import _abc  # type: ignore[import-not-found]
import abc
import gc
import threading
import types
from typing import Any

IMPLEMENTATION = "_abc_impl"  # The attribute that holds it.
State: Any = type(vars(abc.ABC)[IMPLEMENTATION])


def members_of(state: Any) -> list[type]:
    return registered_with(types.SimpleNamespace(**{IMPLEMENTATION: state}))


def set_members(state: Any, members: list[type]) -> None:
    holder: Any = type("Holder", (), {IMPLEMENTATION: state})
    _abc._reset_registry(holder)
    _abc._reset_caches(holder)
    for each in members:
        _abc._abc_register(holder, each)


def registered_with(cls: Any) -> list[type]:
    """The virtual subclasses of an abstract class."""
    references = _abc._get_dump(cls)[0] if IMPLEMENTATION in vars(cls) else ()
    return [found for each in references if (found := each()) is not None]


def initialise(cls: Any) -> None:
    """Does what ABCMeta does for a new class."""
    if isinstance(cls, abc.ABCMeta):
        _abc._abc_init(cls)


class ThreadLocals:
    """Reads, on any thread, what a `threading.local` holds for the thread that made this object."""

    def __init__(self) -> None:
        import ctypes

        self._marker = threading.local()
        address = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))()
        self._state = ctypes.cast(address, ctypes.py_object).value

    def attributes_of(self, local: threading.local) -> dict[str, Any]:
        # From Python 3.13 a thread has the same key in every table. Before, each key refers into the thread's state.
        own = {*map(id, _table_of(self._marker)), *map(id, list(self._state.values()))}
        found = (each for key, each in _table_of(local).items() if id(key() if callable(key) else key) in own)
        return own_dict if (own_dict := next(found, None)) is not None else vars(local)


def _table_of(local: threading.local) -> dict[Any, dict[str, Any]]:
    """The attributes for each thread."""
    tables = (each.copy() for each in gc.get_referents(local) if type(each) is dict)
    return next((each for each in tables if each and type(next(iter(each))) is not str), {})
