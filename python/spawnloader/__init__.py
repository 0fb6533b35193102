"""A fast, spawn-safe runtime under PyTorch's DataLoader."""

import importlib
from typing import TYPE_CHECKING, Any

from spawnloader._compat import fork_locks, moved_names
from spawnloader._core import extension, process_start
from spawnloader._core.errors import CompatibilityWarning, PerformanceWarning, TransferError, WorkerDied

if TYPE_CHECKING:
    from spawnloader._api.install import install, uninstall
    from spawnloader._api.loader import DataLoader, StatefulDataLoader
    from spawnloader._api.native_dataset import NativeDataset
    from spawnloader._api.registration import register_reducer, register_state
    from spawnloader._api.shared_list import SharedList
    from spawnloader._api.shutdown import shutdown

__all__ = [
    "CompatibilityWarning",
    "DataLoader",
    "NativeDataset",
    "PerformanceWarning",
    "SharedList",
    "StatefulDataLoader",
    "TransferError",
    "WorkerDied",
    "install",
    "register_reducer",
    "register_state",
    "shutdown",
    "uninstall",
]

# Each name's module is loaded on first use, so that importing the package does not import torch.
_HOMES = {
    "DataLoader": "_api.loader",
    "NativeDataset": "_api.native_dataset",
    "SharedList": "_api.shared_list",
    "StatefulDataLoader": "_api.loader",
    "install": "_api.install",
    "register_reducer": "_api.registration",
    "register_state": "_api.registration",
    "shutdown": "_api.shutdown",
    "uninstall": "_api.install",
    # These are not for import. Pickles name them, and must not depend on the module that defines them.
    "Stats": "_trainer.stats",
    "_NativeSample": "_api.native_dataset",
}

moved_names.register()
process_start.watch_dll_directories()
fork_locks.watch()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'spawnloader' has no attribute {name!r}")
        extension.require()
        if _HOMES[name] in ("_api.loader", "_api.native_dataset"):
            importlib.import_module("torch")  # A pending install() runs now, while none of ours is half imported.
        value = globals()[name] = getattr(importlib.import_module(f"spawnloader.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
