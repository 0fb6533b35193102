"""Lets a worker find the script's classes and functions by name, as pickle does for a file's contents.

A worker has only the definitions that its code reaches. Sending all would make each host import what the model needs,
so it asks the trainer for any other.
"""

import io
import pickle
import sys
from types import FunctionType
from typing import Any

from spawnloader._core import definition_ids
from spawnloader._core.introspection import is_a
from spawnloader._transfer import placeholder, snapshots, undo
from spawnloader._transfer.code import sources
from spawnloader._transfer.unpickler import Unpickler

# Code that names none of these is taken to unpickle nothing, and its workers get no way to ask.
UNPICKLING_NAMES = frozenset(["load", "loads", "read_pickle", "shelve", "Unpickler"])


def definitions() -> dict[str, Any]:
    """In the trainer: what the script has defined, by name."""
    return {
        name: value
        for name, value in list(vars(sys.modules["__main__"]).items())
        if is_a(value, type | FunctionType) and value.__module__ in sources.MAIN_NAMES
    }


def install(numbers: dict[str, int | None]) -> None:
    """In a worker. A definition that has been sent has its number, and any other has None."""
    main = sys.modules["__main__"]

    def find(name: str) -> Any:
        number = numbers.get(name)
        found = definition_ids.find(number) if number else None
        if found is None and name in numbers and placeholder.client:
            manifest, pickled = pickle.loads(placeholder.client.request("fetch", name))
            with snapshots.opened(manifest) as buffers:
                found = Unpickler(io.BytesIO(pickled), buffers=buffers).load()
        if found is None:
            hint = ". The script defines it: name it in the dataset's code, so that it is sent" * (name in numbers)
            raise AttributeError(f"module '__main__' has no attribute {name!r}{hint}")
        return vars(main).setdefault(name, found)

    undo.replace(main, "__getattr__", find)
