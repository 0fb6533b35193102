"""Recognises datasets and transforms, and runs them in C++ with stock's bytes and random draws.

`batches` makes whole batches of a recognised dataset whose steps are all native. For any other dataset, `chains` runs
the native parts of each `Compose` one sample at a time. This module imports nothing until it is needed.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from spawnloader._core.errors import PerformanceWarning, warn_once
from spawnloader._pipelines.description import StepReport

if TYPE_CHECKING:
    from spawnloader import _native
    from spawnloader._pipelines.batches.standalone import Standalone
    from spawnloader._pipelines.times import Times


def _load_extension() -> str:
    """Returns why it does not load, if it does not.

    A build with the system's libjpeg-turbo fails after another package has loaded a plain libjpeg of the same name.
    """
    try:
        importlib.import_module("spawnloader._vision")
    except ImportError as error:
        reason = f"the extension for native pipelines does not load: {error}"
        warn_once(
            f"{reason}. Pipelines run in Python, which is slower: install spawnloader's wheel", PerformanceWarning
        )
        return reason
    return ""


def may_be_native(dataset: Any) -> bool:
    is_candidate = "torchvision.transforms" in sys.modules or type(dataset).__module__ == "torch.utils.data.dataset"
    return is_candidate and not _load_extension()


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
    if not may_be_native(dataset):
        return fetcher
    from spawnloader._pipelines.fetcher import NativeFetcher
    from spawnloader._pipelines.times import Times

    return NativeFetcher(fetcher, dataset, collate_fn, session, times or Times())


def describe(dataset: Any, collate_fn: Any, native: bool) -> list[StepReport]:
    """The dataset and each transform found in it, as `(path, step, is_native, reason)`. It never calls the dataset."""
    if reason := _load_extension():
        return [StepReport("dataset", type(dataset).__name__, False, reason)]
    from spawnloader._pipelines import report

    steps = report.describe(dataset, collate_fn)
    return steps if native else [step._replace(is_native=False, reason="native=False") for step in steps]


def standalone(dataset: Any, collate_fn: Any) -> "Standalone | None":
    """What a host without torch can be sent in place of the dataset, if the pipeline is native from end to end.

    It refers to the dataset's lists and memory, so ask again for each iterator. See `Standalone.start`.
    """
    if not may_be_native(dataset):
        return None
    from spawnloader._pipelines.batches import detach
    from spawnloader._pipelines.engine.recipe import Unsupported

    try:
        return detach.make_standalone(dataset, collate_fn)
    except Unsupported:
        return None


def is_standalone(dataset: Any) -> bool:
    return type(dataset).__module__ == f"{__name__}.batches.standalone"


def start_standalone(dataset: "Standalone", session: "_native.Session", seed: int) -> Any:
    """The fetcher of a worker with this seed."""
    from spawnloader._pipelines.batches.standalone import SeededFetcher

    return SeededFetcher(dataset, session, seed)
