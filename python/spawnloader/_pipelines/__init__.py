"""Recognises datasets and transforms, and runs them in C++ with stock's bytes and random draws.

`batches` makes whole batches of a recognised dataset whose steps are all native. For any other dataset, `chains` runs
the native parts of each `Compose` one sample at a time. Below both, `libraries` makes single calls `lazy` and serves
them from the `cache`. This module imports nothing until it is needed.
"""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spawnloader._pipelines import extension
from spawnloader._pipelines.description import StepReport

if TYPE_CHECKING:
    from spawnloader import _native
    from spawnloader._pipelines.batches.standalone import Standalone
    from spawnloader._pipelines.cache.owner import Growth, Location
    from spawnloader._pipelines.fetcher import PipelineFetcher
    from spawnloader._pipelines.times import Times


def may_be_recognised(dataset: Any) -> bool:
    is_candidate = "torchvision.transforms" in sys.modules or type(dataset).__module__ == "torch.utils.data.dataset"
    return is_candidate and not extension.why_missing()


def may_be_native(dataset: Any) -> bool:
    return "PIL.Image" in sys.modules or "cv2" in sys.modules or may_be_recognised(dataset)


def accelerate(
    fetcher: Any, cache: "Growth | Location | None", session: "_native.Session | None", times: "Times | None" = None
) -> "PipelineFetcher":
    """Returns a fetcher that gives the same batches as this one, with the calls of image libraries native and cached.

    It imports none of them, nor torch.

    Args:
        fetcher: Anything with `fetch(index)`. The result passes on all its other members.
        cache: The cache's location in a worker, or the loader's `Growth` in the trainer.
        session: A worker's session, or None in the trainer.
        times: In the trainer, where the times for `stats()` are added up. A worker sends them as notes.
    """
    from spawnloader._pipelines.fetcher import PipelineFetcher
    from spawnloader._pipelines.times import Times

    return PipelineFetcher(fetcher, cache, session, times or Times())


def recognise(fetcher: Any, dataset: Any, collate_fn: Any) -> None:
    """Makes a fetcher of `accelerate` also run torchvision's datasets and transforms natively. It needs torch.

    Call it again if torchvision is imported later. `collate_fn` is the user's own, or None without a batch size.
    """
    if may_be_recognised(dataset):
        from spawnloader._pipelines.recognised import RecognisingFetcher

        fetcher.inner = RecognisingFetcher(fetcher, dataset, collate_fn)


def prepare_for_light_tensors(held: Sequence[Any]) -> bytes:
    """In the trainer: what `run_prepared` needs to run these objects of torchvision natively, or nothing."""
    if "torchvision.transforms" not in sys.modules or extension.why_missing():
        return b""
    from spawnloader._pipelines.chains import preparation

    return preparation.prepare(held)


def run_prepared(fetcher: Any, prepared: bytes) -> None:
    """Like `recognise`, for a host with light tensors."""
    if prepared and not extension.why_missing():
        from spawnloader._pipelines.chains.light import LightChains

        LightChains(fetcher, prepared).install()


def describe(dataset: Any, collate_fn: Any, native: bool) -> list[StepReport]:
    """The dataset and each transform found in it, as `(path, step, is_native, reason)`. It never calls the dataset."""
    if reason := extension.why_missing():
        return [StepReport("dataset", type(dataset).__name__, False, reason)]
    from spawnloader._pipelines import report

    steps = report.describe(dataset, collate_fn)
    return steps if native else [step._replace(is_native=False, reason="native=False") for step in steps]


def standalone(dataset: Any, collate_fn: Any) -> "Standalone | None":
    """What a host without torch can be sent in place of the dataset, if the pipeline is native from end to end.

    It refers to the dataset's lists and memory, so ask again for each iterator. See `Standalone.start`.
    """
    if not may_be_recognised(dataset):
        return None
    from spawnloader._pipelines.batches import detach
    from spawnloader._pipelines.engine.recipe import Unsupported

    try:
        return detach.make_standalone(dataset, collate_fn)
    except Unsupported:
        return None


def is_standalone(dataset: Any) -> bool:
    return type(dataset).__module__ == f"{__name__}.batches.standalone"


def start_standalone(dataset: "Standalone", session: "_native.Session", seed: int, cache: "Location | None") -> Any:
    """The fetcher of a worker with this seed."""
    from spawnloader._pipelines.batches.standalone import SeededFetcher

    return SeededFetcher(dataset, session, seed, cache)
