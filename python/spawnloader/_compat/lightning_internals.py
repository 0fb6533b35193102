"""Every private name of Lightning that spawnloader uses."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._core import errors, patching
from spawnloader._core.import_hooks import when_imported

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


@functools.cache
def before_each_epoch(action: Callable[[], None]) -> None:
    """Runs the action whenever Lightning's Trainer is about to iterate its loaders. Fabric's loops are the user's."""
    for package in _PACKAGES:
        name = f"{package}.loops.fetchers"
        when_imported(name, functools.partial(_patch, name, action))


@functools.cache
def drop_finished_iterators(kind: type) -> None:
    """Makes Lightning let go of an iterator of this class once it has had all the batches that it wants of it.

    It would keep the iterator, and so its workers, until that loader's next epoch: after its sanity check, for one.
    """
    for package in _PACKAGES:
        name = f"{package}.loops.fetchers"
        when_imported(name, functools.partial(_patch_next, name, kind))


def _patch_next(module: str, kind: type) -> None:
    fetcher = getattr(sys.modules[module], "_DataFetcher", object)
    if (fetch := vars(fetcher).get("__next__")) is None:
        return

    @functools.wraps(fetch)
    def fetch_and_drop(self: Any) -> Any:
        batch = fetch(self)
        if getattr(self, "done", False) is True:
            combined = getattr(getattr(self, "_combined_loader", None), "_iterator", None)
            if type(iterators := getattr(combined, "iterators", None)) is list:
                iterators[:] = [iter(()) if isinstance(each, kind) else each for each in iterators]
        return batch

    patching.replace(fetcher, "__next__", fetch_and_drop)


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
