"""A fast, spawn-safe runtime under PyTorch's DataLoader."""

import importlib
from typing import TYPE_CHECKING, Any

from spawnloader import _early, _extension
from spawnloader._errors import WorkerDied

if TYPE_CHECKING:
    from spawnloader._carry.shared_list import SharedList
    from spawnloader._install import install, uninstall
    from spawnloader._loader import DataLoader, StatefulDataLoader
    from spawnloader._native_dataset import NativeDataset
    from spawnloader._runtime import shutdown

__all__ = [
    "DataLoader",
    "NativeDataset",
    "SharedList",
    "StatefulDataLoader",
    "WorkerDied",
    "install",
    "shutdown",
    "uninstall",
]

# Loaded on first use, so that importing the package does not import torch.
_HOMES = {
    "DataLoader": "_loader",
    "NativeDataset": "_native_dataset",
    "SharedList": "_carry.shared_list",
    "StatefulDataLoader": "_loader",
    "install": "_install",
    "shutdown": "_runtime",
    "uninstall": "_install",
}

_early.start_watching()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'spawnloader' has no attribute {name!r}")
        _extension.require()
        if _HOMES[name] in ("_loader", "_native_dataset"):
            importlib.import_module("torch")  # First, because a pending install() then needs all of our modules.
        value = globals()[name] = getattr(importlib.import_module(f"spawnloader.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
