"""Keeps the pickled samples of a `NativeDataset` loadable that name a private module of an earlier release."""

import sys
from types import ModuleType
from typing import Any


def _attribute(name: str) -> Any:
    if name != "_Sample":
        raise AttributeError(f"module 'spawnloader._native_dataset' has no attribute {name!r}")
    return sys.modules["spawnloader"]._NativeSample


def register() -> None:
    module = sys.modules["spawnloader._native_dataset"] = ModuleType("spawnloader._native_dataset")
    vars(module)["__getattr__"] = _attribute
