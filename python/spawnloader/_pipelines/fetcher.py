"""Wraps a fetcher, so that it makes whole batches natively where it can, and otherwise runs with the hooks."""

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
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.times import Reporter, Times

if TYPE_CHECKING:
    from spawnloader._pipelines.chains.hooks import Hooks

# After this many batches in a row for which a native way was of no use, it is tried only now and then.
_PATIENCE = 4
_RETRY_EVERY = 64


class _Attempts:
    def __init__(self) -> None:
        self.misses = 0

    def is_due(self) -> bool:
        """Counts as a miss until `misses` is reset."""
        self.misses += 1
        return self.misses <= _PATIENCE or self.misses % _RETRY_EVERY == 0


class NativeFetcher:
    def __init__(self, fetcher: Any, dataset: Any, collate_fn: Any, session: _native.Session | None, times: Times):
        self._fetcher, self._dataset, self._collate_fn, self._session = fetcher, dataset, collate_fn, session
        self._hooks: Hooks | None = None
        self._times = times
        # Those of the latest batch that ran with the hooks, and how long all of it took.
        self._hooked_times, self._hooked_seconds = Times(), 0.0
        recogniser = None
        if "torchvision.transforms" in sys.modules:
            from spawnloader._pipelines.chains import hooks, recognition

            recogniser = recognition.Recogniser()
            self._hooks = hooks.Hooks(recogniser, self._hooked_times)
        self._reader = datasets.DatasetReader(recogniser)
        self._maker = BatchMaker(LeafOutput(session) if session else TensorOutput(), TorchGenerator(), times)
        self._reporter = Reporter(times, session.note) if session else None
        self._source: Source | None = None
        self._whole_batches, self._hooked_batches = _Attempts(), _Attempts()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_fetcher"), name)

    def fetch(self, index: Any) -> Any:
        batch = self._make_whole(index) if self._whole_batches.is_due() else None
        if batch is None:
            batch = self._fetch_samples(index)
        if self._reporter:
            self._reporter.report()
        return batch

    def _make_whole(self, index: Any) -> Any:
        # In a worker none of the user's code runs between two whole batches. In the trainer it may change the dataset.
        if self._source is None or self._session is None:
            self._source = None
            with contextlib.suppress(Unsupported):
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
            return self._fetcher.fetch(index)
        began = perf_counter()
        if not self._hooked_batches.is_due():
            # Timing each step would slow a pipeline that gains nothing, so its shares are taken to be as before.
            batch = self._fetcher.fetch(index)
            if self._hooked_times.transform and self._hooked_seconds:
                self._times.add(self._hooked_times, (perf_counter() - began) / self._hooked_seconds)
            return batch
        runs = self._hooks.native_runs
        self._hooked_times.clear()
        try:
            return self._hooks.call(self._fetcher.fetch, index)
        finally:
            self._hooked_seconds = perf_counter() - began
            self._times.add(self._hooked_times)
            if self._hooks.native_runs != runs:
                self._hooked_batches.misses = 0
