"""Keeps pickles loadable that name a private module of an earlier release."""

import importlib
import sys
from types import ModuleType
from typing import Any

# From the module and name that a released pickle may hold, to where that thing is now.
_MOVED = {
    ("_errors", "CannotTravel"): ("spawnloader", "TransferError"),
    ("_exceptions", "WorkerTraceback"): ("spawnloader._batch.exceptions", "WorkerTraceback"),
    ("_install", "install"): ("spawnloader", "install"),
    ("_install", "uninstall"): ("spawnloader", "uninstall"),
    ("_native_dataset", "_Sample"): ("spawnloader", "_NativeSample"),
    ("_runtime", "shutdown"): ("spawnloader", "shutdown"),
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if (place := _MOVED.get((self.__name__.removeprefix("spawnloader."), name))) is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(place[0]), place[1])


def register() -> None:
    for module, _ in _MOVED:
        sys.modules[f"spawnloader.{module}"] = _OldModule(f"spawnloader.{module}")
