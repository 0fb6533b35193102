"""A worker's way to get something from the trainer that was not sent with the dataset."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from spawnloader._core.errors import TransferError

# What can be fetched. Most take arguments, which `send/supplier.py` describes.
HELD_BACK, GLOBALS, NAMES, MODULE, ANNOTATIONS, FORK_HOOK, LIBRARY_OBJECT, SUBCLASSES = range(8)

source: Callable[..., Any] | None = None  # It is set for each iterator.


def fetch(what: int, *arguments: Any) -> Any:
    if source is None:
        raise TransferError("this was not sent to the worker, and its iterator has ended")
    return source(what, *arguments)


def late_function(node: int, names: dict[str, str]) -> Callable[..., Any]:
    """Stands for a framework's patch or callback in another library, so that only a call imports the framework."""
    fetched: list[Any] = []

    def call(*args: Any, **kwargs: Any) -> Any:
        if not fetched:
            fetched.append(fetch(LIBRARY_OBJECT, node))
        return fetched[0](*args, **kwargs)

    for name, value in names.items():
        setattr(call, name, value)
    return call


def is_late_function(value: Any) -> bool:
    return type(value) is FunctionType and value.__code__ in late_function.__code__.co_consts
