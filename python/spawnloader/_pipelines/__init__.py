"""Recognises datasets and transforms, and runs them in C++ with stock's bytes and random draws.

A recognised dataset whose steps are all native makes whole batches: `datasets` reads it into `sources`, and `batches`
writes them. For any other dataset, `hooks` runs the native parts of each `Compose` one sample at a time. Both get their
programs from `recognition`. This module imports nothing until it is needed.
"""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spawnloader import _native
    from spawnloader._pipelines.light import Standalone
    from spawnloader._pipelines.report import Step
    from spawnloader._pipelines.times import Times


def _may_be_native(dataset: Any) -> bool:
    return "torchvision.transforms" in sys.modules or type(dataset).__module__ == "torch.utils.data.dataset"


def accelerate(
    fetcher: Any, dataset: Any, collate_fn: Any, session: "_native.Session | None", times: "Times | None" = None
) -> Any:
    """Returns a fetcher that gives the same batches as this one, natively as far as it can.

    Args:
        fetcher: Anything with `fetch(index)`. The result passes on all its other members.
        dataset: The fetcher's dataset.
        collate_fn: The user's own, or None if the loader has no batch size.
        session: A worker's session, or None in the trainer.
        times: In the trainer, where the times for `stats()` are added up. A worker sends them as notes.
    """
    if not _may_be_native(dataset):
        return fetcher
    from spawnloader._pipelines.fetcher import NativeFetcher
    from spawnloader._pipelines.times import Times

    return NativeFetcher(fetcher, dataset, collate_fn, session, times or Times())


def describe(dataset: Any, collate_fn: Any, native: bool) -> "list[Step]":
    """The dataset and each transform found in it, as `(path, step, is_native, reason)`. It never calls the dataset."""
    from spawnloader._pipelines import report

    steps = report.describe(dataset, collate_fn)
    return steps if native else [step._replace(is_native=False, reason="native=False") for step in steps]


def standalone(dataset: Any, collate_fn: Any) -> "Standalone | None":
    """What a host without torch can be sent in place of the dataset, if the pipeline is native from end to end.

    It refers to the dataset's lists and memory, so ask again for each iterator. See `Standalone.start`.
    """
    if not _may_be_native(dataset):
        return None
    from spawnloader._pipelines import detach
    from spawnloader._pipelines.recipe import Unsupported

    try:
        return detach.make_standalone(dataset, collate_fn)
    except Unsupported:
        return None
