"""Replaces what a script gives its loaders: `install(num_workers=...)`, and the options of `run`."""

import ast
import os
from typing import Any

from spawnloader._core import errors

_VARIABLE = "SPAWNLOADER_KEYWORDS"
_PREFETCH = 2  # It is torch's default.

# The keywords on `run`'s command line. They win over the script's own, in `install()` or in a loader.
from_run: dict[str, Any] = {}


def pass_on(keywords: dict[str, Any]) -> None:
    """Makes them known to the script's process, and to its children."""
    if keywords:
        os.environ[_VARIABLE] = ascii(keywords)


def take_over() -> None:
    from_run.update(ast.literal_eval(os.environ.get(_VARIABLE) or "{}"))


def check_workers(wanted: Any) -> None:
    if wanted is None or (isinstance(wanted, str) and wanted == "auto"):
        return
    if isinstance(wanted, bool) or not hasattr(wanted, "__index__") or wanted < 0:
        raise ValueError(f'num_workers must be a whole number or "auto", but got {wanted!r}')


def replace_workers(loader: Any, wanted: Any, name: str, may_scale: bool = True) -> None:
    """Call on a constructed loader. The arguments that need workers follow the number.

    `may_scale` is false for a framework's loader, whose batches cannot be seeded one by one.
    """
    from torch.utils.data import IterableDataset

    from spawnloader import _native
    from spawnloader._trainer.hosts import scaling

    given = loader.num_workers
    if isinstance(loader.dataset, IterableDataset):
        # Only a script that gave a stream several workers is known to have divided it among them.
        count = max(given, 1) if wanted == "auto" else int(wanted) if given > 1 else min(int(wanted), 1)
        if wanted not in ("auto", count):
            errors.warn_once(
                f"a {name} gets one worker and not {wanted}: its dataset is iterable, and each of several workers "
                "might yield all of it. If it divides its items by get_worker_info(), give it 2 or more in the script"
            )
    elif wanted == "auto":
        count = scaling.most_workers(False) if may_scale else max(_native.usable_cores() - 1, 1)
    else:
        count = int(wanted)
    loader.num_workers = count
    if count and loader.prefetch_factor is None:
        loader.prefetch_factor = _PREFETCH
    if not count:
        # torch refuses to change `persistent_workers`, and refuses the others without workers.
        vars(loader).update(persistent_workers=False, timeout=0, prefetch_factor=None)
        if loader.multiprocessing_context is not None:
            loader.multiprocessing_context = None
