"""The private names of cloudpickle that spawnloader uses."""

from collections.abc import Callable
from typing import Any


def _module() -> Any:
    from cloudpickle import cloudpickle  # A light host never needs it.

    return cloudpickle


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    """It knows the parts of functions and classes, such as code and properties, and loggers."""
    found: Callable[[Any], Any] | None = _module().Pickler._dispatch_table.get(kind)
    return found


def reduce_interpreters_class(cls: type) -> Any:
    """For a class such as that of None or of functions, which has no name to import it by."""
    return _module()._class_reduce(cls)
