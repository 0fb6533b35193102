"""The iterator of a loader without workers."""

import contextlib
import copy
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

from spawnloader import _pipelines
from spawnloader._batch import fetchers
from spawnloader._compat import torch_internals
from spawnloader._core import nested, random_state
from spawnloader._core.messages import EpochSettings, UserObjects
from spawnloader._core.options import Options, saves_state
from spawnloader._pipelines.times import Times
from spawnloader._trainer.epochs.history import LoaderHistory
from spawnloader._trainer.stats import Stats, make_stats
from spawnloader._trainer.timing import tracing
from spawnloader._trainer.timing.waits import WaitClock

_construct_stock = torch_internals.StockLocalIterator.__init__  # It is read here, before install() can replace it.
# Whether install() also serves the loaders without workers that it would not change, so that they have statistics.
serves_all = False


class LocalReader:
    def enter(self, stage: int) -> None:
        """Does nothing, because no other process reports on this one."""

    def fetch(self, dataset: Any, indices: Iterable[Any]) -> list[Any]:
        return [dataset[index] for index in indices]

    def fetch_from_iterator(self, iterator: Iterator[Any], count: int) -> list[Any]:
        return list(itertools.islice(iterator, count))


class _Clock:
    def __init__(self) -> None:
        self.waits, self.batches = WaitClock(), 0
        self.began = self.waits.first
        self.times = Times()
        self.recorder = tracing.Recorder()

    def add(self, since: float) -> None:
        self.waits.end_next(since)
        self.batches += 1
        self.recorder.add_wait(self.waits.last - self.began, self.waits.last - since)

    def stats(self) -> Stats:
        return make_stats(self.waits, batches=self.batches, times=self.times, timeline=self.recorder.timeline())


class LocalIterator(torch_internals.Members, torch_internals.StockLocalIterator):  # type: ignore[misc]
    """Its members that start with an underscore are stock's."""

    def __init__(self, loader: Any, options: Options) -> None:
        history, saves = LoaderHistory.of(loader), saves_state(loader)
        self.options, self.clock, self.epoch = options, _Clock(), None
        history.stats = self.clock.stats
        self.cache = history.cache
        if not saves and options.seeding == "worker":
            _construct_stock(self, loader)
            self._dataset_fetcher: Any = self.accelerated(self._dataset_fetcher)
            self.clock.waits.end_iter()
            return
        if loader.timeout != 0:
            raise AssertionError("_SingleProcessDataLoaderIter requires timeout == 0")
        is_new_here = history.loaded is not None
        self.epoch = history.next_epoch(loader)
        self.set_up(loader, self.epoch.seed)
        self.shard_in_place()
        iterable, seeds = torch_internals.is_iterable(self), options.seeding == "batch"
        self.settings = EpochSettings(
            1, self.epoch.seed, iterable, self._auto_collation, self._drop_last, None, seeds, saves, False, False
        )
        with self.own_randomness():
            if history.finish_epoch is not None:
                history.finish_epoch()
            objects, position = (
                UserObjects(self._dataset, self._collate_fn, None),
                self.epoch.positions[0] if is_new_here else {},
            )
            fetcher = fetchers.start(LocalReader(), objects, self.settings, 0, copy.deepcopy(position))
        self.fetcher = self.accelerated(fetcher)
        history.finish_epoch = self.fetcher.finish if is_new_here else None
        self.clock.waits.end_iter()

    def accelerated(self, fetcher: Any) -> Any:
        if not self.options.native:
            return fetcher
        collate_fn = self._collate_fn if self._auto_collation else None
        self.cache.begin_epoch(self.options.cache_budget, 0, 0)
        fetcher = _pipelines.accelerate(fetcher, self.cache, None, self.clock.times)
        _pipelines.recognise(fetcher, self._dataset, collate_fn)
        return fetcher

    def own_randomness(self) -> contextlib.AbstractContextManager[None]:
        """Keeps the samples' draws from the trainer, which then draws the same numbers as it would with workers."""
        return random_state.preserved() if self.settings.seeds_batches else contextlib.nullcontext()

    def _next_data(self) -> Any:
        since = time.perf_counter()
        batch = super()._next_data() if self.epoch is None else self.next_in_order()
        if self.options.device is not None:
            batch = nested.to_device(batch, self.options.device)
        self.clock.add(since)
        self.cache.after_batch(since)
        return batch

    def next_in_order(self) -> Any:
        epoch, settings = self.epoch, self.settings
        assert epoch
        if (task := epoch.next()) is None:
            epoch.finished = True
            raise StopIteration
        number, index, seed = task
        try:
            with self.own_randomness():
                if settings.iterable:
                    index = len(index) if settings.batched else 0
                elif settings.seeds_batches:
                    random_state.seed_all(seed)
                batch = self.fetcher.fetch(index)
            changes = copy.deepcopy(self.fetcher.changes()) if settings.tracks_positions else None
        except fetchers.Exhausted:
            epoch.done(number, 0, self.fetcher.changes() if settings.tracks_positions else None)
            epoch.finished = True
            raise StopIteration from None
        except Exception:
            epoch.done(number, 0, None)
            raise
        epoch.done(number, 0, changes)
        return torch_internals.pin(batch, self._pin_memory_device) if self._pin_memory else batch
