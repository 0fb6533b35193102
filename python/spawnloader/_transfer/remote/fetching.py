"""A worker's way to get something from the trainer that was not sent with the dataset."""

from collections.abc import Callable
from typing import Any

from spawnloader._core.errors import TransferError

# What can be fetched. Each but the first takes arguments, which `send/supplier.py` describes.
HELD_BACK, GLOBALS, NAMES, MODULE, ANNOTATIONS, FORK_HOOK = range(6)

source: Callable[..., Any] | None = None  # It is set for each iterator.


def fetch(what: int, *arguments: Any) -> Any:
    if source is None:
        raise TransferError("this was not sent to the worker, and its iterator has ended")
    return source(what, *arguments)
