"""Makes whole batches natively where it can, and otherwise runs the dataset with the hooks of `chains`."""

import contextlib
import sys
from time import perf_counter
from typing import TYPE_CHECKING, Any

from spawnloader import _native
from spawnloader._pipelines.batches import datasets
from spawnloader._pipelines.batches.described import Source
from spawnloader._pipelines.batches.maker import BatchMaker
from spawnloader._pipelines.batches.outputs import LeafOutput, TensorOutput
from spawnloader._pipelines.engine.generators import TorchGenerator
from spawnloader._pipelines.engine.hooks import Attempts, suspended
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.fetcher import PipelineFetcher
from spawnloader._pipelines.times import Times

if TYPE_CHECKING:
    from spawnloader._pipelines.chains.hooks import ChainHooks


class RecognisingFetcher:
    """It goes between a `PipelineFetcher` and the fetcher that runs the dataset, and passes on the latter's members."""

    def __init__(self, outer: PipelineFetcher, dataset: Any, collate_fn: Any) -> None:
        self.fetcher: Any = outer.inner.fetcher if isinstance(outer.inner, RecognisingFetcher) else outer.inner
        self._dataset, self._collate_fn, self._session, self._times = dataset, collate_fn, outer.session, outer.times
        self._hooks: ChainHooks | None = None
        # Those of the transforms in the latest batch that ran with the hooks, and how long all of it took.
        self._hooked_times, self._hooked_seconds = Times(), 0.0
        recogniser = None
        if "torchvision.transforms" in sys.modules:
            from spawnloader._pipelines.chains import hooks, recognition

            recogniser = recognition.Recogniser()
            self._hooks = hooks.ChainHooks(recogniser, outer.evaluator, outer.library("pillow").lazy_core)
        self._reader = datasets.DatasetReader(recogniser)
        output = LeafOutput(outer.session) if outer.session else TensorOutput()
        self._maker = BatchMaker(output, TorchGenerator(), outer.evaluator)
        self._source: Source | None = None
        self._whole_batches, self._hooked_batches = Attempts(), Attempts()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("fetcher"), name)

    def fetch(self, index: Any) -> Any:
        batch = self._make_whole(index) if self._whole_batches.is_due() else None
        return self._fetch_samples(index) if batch is None else batch

    def _make_whole(self, index: Any) -> Any:
        # In a worker none of the user's code runs between two whole batches. In the trainer it may change the dataset.
        if self._source is None or self._session is None:
            self._source = None
            with contextlib.suppress(Unsupported), suspended():
                datasets.check_collation(self._collate_fn)
                self._source = self._reader.read(self._dataset)
            if self._source is None:
                return None
        if self._session:
            self._session.enter(_native.SAMPLE)
        if (batch := self._maker.make(self._source, index)) is not None:
            self._whole_batches.misses = 0
        return batch

    def _fetch_samples(self, index: Any) -> Any:
        if self._hooks is None:
            return self.fetcher.fetch(index)
        began = perf_counter()
        if not self._hooked_batches.is_due():
            # Timing each step would slow a pipeline that gains nothing, so its shares are taken to be as before.
            batch = self.fetcher.fetch(index)
            if self._hooked_times.transform and self._hooked_seconds:
                self._times.add(self._hooked_times, (perf_counter() - began) / self._hooked_seconds)
            return batch
        runs, before = self._hooks.native_runs, self._times.of_transforms()
        try:
            return self._hooks.call(self.fetcher.fetch, index)
        finally:
            if self._hooks.native_runs != runs:
                self._hooked_batches.misses = 0
            else:
                self._hooked_times, self._hooked_seconds = self._times.of_transforms(), perf_counter() - began
                self._hooked_times.add(before, -1)
