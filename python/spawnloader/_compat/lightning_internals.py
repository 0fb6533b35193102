"""Every private name of Lightning that spawnloader uses."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._core import errors, patching
from spawnloader._core.import_hooks import when_imported


@functools.cache
def before_each_epoch(action: Callable[[], None]) -> None:
    """Runs the action whenever Lightning's Trainer is about to iterate its loaders. Fabric's loops are the user's."""
    for package in ("lightning.pytorch", "pytorch_lightning"):
        name = f"{package}.loops.fetchers"
        when_imported(name, functools.partial(_patch, name, action))


def _patch(module: str, action: Callable[[], None]) -> None:
    fetcher = getattr(sys.modules[module], "_DataFetcher", object)
    if (start := vars(fetcher).get("__iter__")) is None:
        errors.warn_once(
            "this version of Lightning is not known: resumed from an epoch's last batch, its Trainer may run one empty "
            "epoch. Upgrade spawnloader"
        )
        return

    @functools.wraps(start)
    def act_and_start(self: Any) -> Any:
        action()
        return start(self)

    patching.replace(fetcher, "__iter__", act_and_start)
