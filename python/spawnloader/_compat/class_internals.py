"""The private state of abstract classes, and of `threading.local`."""

import _abc  # type: ignore[import-not-found]
import abc
import gc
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


def attributes_in_first_thread(local: Any) -> dict[str, Any]:
    """Those of a `threading.local` in the thread that made it, or the next to use it if that one has ended."""
    for table in gc.get_referents(local):
        if type(table) is dict and table and type(key := next(iter(table))) is not str:
            return dict(table[key])
    return {}
