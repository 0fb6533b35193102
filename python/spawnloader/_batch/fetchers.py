"""Makes a batch as stock's fetchers do. It also seeds batches, and tracks and restores the worker's position."""

import collections
import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from spawnloader import _native
from spawnloader._batch.snapshot_fetcher import SnapshotFetcher
from spawnloader._core import random_state
from spawnloader._core.messages import EpochSettings, UserObjects
from spawnloader._core.worker_positions import WorkerPosition, has_state, is_stateful


class Exhausted(Exception):  # noqa: N818
    """An iterable dataset has no more for this worker."""


class SampleReader(Protocol):
    """Takes samples from a dataset. The one in a host also tells the trainer which sample it is reading."""

    def enter(self, stage: int, /) -> None: ...
    def fetch(self, dataset: Any, indices: Iterable[Any], /) -> list[Any]: ...
    def fetch_from_iterator(self, iterator: Iterator[Any], count: int, /) -> list[Any]: ...


class MapFetcher:
    def __init__(
        self,
        reader: SampleReader,
        objects: UserObjects,
        settings: EpochSettings,
        _worker_id: int,
        position: WorkerPosition,
    ) -> None:
        self._reader = reader
        self._dataset, self._collate = objects.dataset, objects.collate_fn
        self._batched = settings.batched
        self._has_state = settings.tracks_positions and is_stateful(objects.dataset)
        for source in (position.get("before", {}), position):
            if "dataset" in source:
                objects.dataset.load_state_dict(source["dataset"])
        random_state.restore(random_state.from_text(position.get("random", {})))
        self._random = random_state.to_text(random_state.capture()) if settings.tracks_random_state else None

    def fetch(self, index: Any) -> Any:
        reader = self._reader
        if not self._batched:
            return self._collate(reader.fetch(self._dataset, (index,))[0])
        if fetch_all := getattr(self._dataset, "__getitems__", None):
            reader.enter(_native.SAMPLE)
            samples = fetch_all(index)
            reader.enter(_native.COLLATING)
            return self._collate(samples)
        return self._collate(reader.fetch(self._dataset, index))

    def changes(self) -> WorkerPosition:
        changes: WorkerPosition = {"dataset": self._dataset.state_dict()} if self._has_state else {}
        if (before := self._random) is not None:
            self._random = random_state.to_text(random_state.capture())
            changes["random"] = {name: text for name, text in self._random.items() if before.get(name) != text}
        return changes

    def finish(self) -> None:
        """Call before the dataset's next epoch."""


class IterableFetcher:
    def __init__(
        self,
        reader: SampleReader,
        objects: UserObjects,
        settings: EpochSettings,
        worker_id: int,
        position: WorkerPosition,
    ) -> None:
        if "before" in position:
            IterableFetcher(reader, objects, settings, worker_id, position["before"]).finish()
        self._reader, self._settings, self._worker_id, self._start = reader, settings, worker_id, position
        self._dataset, self._collate = objects.dataset, objects.collate_fn
        self.ended = bool(position.get("ended"))
        self._is_unread = has_state(position)
        self._count = position.get("count", 0) if has_state(position) or self.ended else 0
        self._skipping = position.get("count", 0) - self._count
        if "dataset" in position:
            objects.dataset.load_state_dict(position["dataset"])
        # This state is saved if the worker's share runs out within its first batch.
        is_new = settings.tracks_positions and is_stateful(objects.dataset) and not has_state(position)
        self._first_state = {"dataset": copy.deepcopy(objects.dataset.state_dict())} if is_new else {}
        self._seed(-1)
        self.samples = iter(objects.dataset)
        if "iterator" in position:
            self.samples.load_state_dict(position["iterator"])

    def _seed(self, count: int) -> None:
        if self._settings.seeds_batches:
            random_state.seed_all(
                random_state.derive(self._settings.base_seed, count * self._settings.num_workers + self._worker_id)
            )

    def fetch(self, size: int) -> Any:
        while self._skipping:  # A dataset without a state is read again up to the saved position.
            self._skipping -= 1
            self._next(size)
        return self._next(size)

    def _next(self, size: int) -> Any:
        if self.ended:
            raise Exhausted
        self._is_unread = False
        self._seed(self._count)
        wanted = size if self._settings.batched else 1
        samples = self._reader.fetch_from_iterator(self.samples, wanted)
        self.ended = len(samples) < wanted
        if not samples or (self.ended and self._settings.drop_last):
            raise Exhausted
        self._count += 1
        try:
            return self._collate(samples if self._settings.batched else samples[0])
        except StopIteration:  # Stock takes this for the end too.
            self.ended = True
            raise Exhausted from None

    def changes(self) -> WorkerPosition:
        if self.ended:
            return {"count": self._count, "ended": True} | self._first_state
        self._first_state = {}
        things = {"dataset": self._dataset, "iterator": self.samples}
        return {"count": self._count} | {key: each.state_dict() for key, each in things.items() if is_stateful(each)}

    def finish(self) -> None:
        """Call before the dataset's next epoch, which must not start from the state that was loaded for this one."""
        if self._is_unread:
            self._is_unread = False
            with contextlib.suppress(StopIteration):
                collections.deque(self.samples, 0) if self.ended else next(self.samples)
        # A Hugging Face dataset would start from the loaded state again, until set_epoch() is called.
        if "dataset" in self._start and getattr(self._dataset, "_starting_state_dict", None) is self._start["dataset"]:
            self._dataset.load_state_dict(None)


Fetcher = MapFetcher | IterableFetcher | SnapshotFetcher


def start(
    reader: SampleReader, objects: UserObjects, settings: EpochSettings, worker_id: int, position: WorkerPosition
) -> Fetcher:
    if (period := settings.snapshot_period) is not None:
        untracked = settings._replace(tracks_positions=False, snapshot_period=None)
        return SnapshotFetcher(start(reader, objects, untracked, worker_id, position), objects.dataset, period)
    return (IterableFetcher if settings.iterable else MapFetcher)(reader, objects, settings, worker_id, position)
