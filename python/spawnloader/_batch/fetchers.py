"""Makes a batch as stock's fetchers do. It also seeds batches, and keeps and follows bookmarks."""

import collections
import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from spawnloader import _native
from spawnloader._core import random_state
from spawnloader._core.messages import Job, Plan
from spawnloader._core.worker_positions import Bookmark, has_state, is_stateful


class Exhausted(Exception):  # noqa: N818
    """An iterable dataset has no more for this worker."""


class Hand(Protocol):
    """Takes samples from a dataset. A host's tells the trainer which one it is at."""

    def enter(self, stage: int, /) -> None: ...
    def fetch(self, dataset: Any, indices: Iterable[Any], /) -> list[Any]: ...
    def draw(self, iterator: Iterator[Any], count: int, /) -> list[Any]: ...


class MapFetcher:
    def __init__(self, hand: Hand, job: Job, plan: Plan, _worker_id: int, mark: Bookmark) -> None:
        self._hand = hand
        self._dataset, self._collate = job.dataset, job.collate_fn
        self._batched = plan.batched
        self._has_state = plan.bookmarks and is_stateful(job.dataset)
        for source in (mark.get("before", {}), mark):
            if "dataset" in source:
                job.dataset.load_state_dict(source["dataset"])
        random_state.restore(random_state.thaw(mark.get("random", {})))
        self._random = random_state.freeze(random_state.capture()) if plan.marks_randomness else None

    def fetch(self, index: Any) -> Any:
        hand = self._hand
        if not self._batched:
            return self._collate(hand.fetch(self._dataset, (index,))[0])
        if fetch_all := getattr(self._dataset, "__getitems__", None):
            hand.enter(_native.SAMPLE)
            samples = fetch_all(index)
            hand.enter(_native.COLLATING)
            return self._collate(samples)
        return self._collate(hand.fetch(self._dataset, index))

    def changes(self) -> Bookmark:
        changes: Bookmark = {"dataset": self._dataset.state_dict()} if self._has_state else {}
        if (before := self._random) is not None:
            self._random = random_state.freeze(random_state.capture())
            changes["random"] = {name: text for name, text in self._random.items() if before.get(name) != text}
        return changes

    def finish(self) -> None:
        """Call before the dataset's next epoch."""


class IterableFetcher:
    def __init__(self, hand: Hand, job: Job, plan: Plan, worker_id: int, mark: Bookmark) -> None:
        if "before" in mark:
            IterableFetcher(hand, job, plan, worker_id, mark["before"]).finish()
        self._hand, self._plan, self._worker_id, self._mark = hand, plan, worker_id, mark
        self._dataset, self._collate = job.dataset, job.collate_fn
        self._ended = bool(mark.get("ended"))
        self._untouched = has_state(mark)
        self._count = mark.get("count", 0) if has_state(mark) or self._ended else 0
        self._skipping = mark.get("count", 0) - self._count
        if "dataset" in mark:
            job.dataset.load_state_dict(mark["dataset"])
        # For a share that runs out within its first batch.
        is_new = plan.bookmarks and is_stateful(job.dataset) and not has_state(mark)
        self._opening = {"dataset": copy.deepcopy(job.dataset.state_dict())} if is_new else {}
        self._seed(-1)
        self._samples = iter(job.dataset)
        if "iterator" in mark:
            self._samples.load_state_dict(mark["iterator"])

    def _seed(self, count: int) -> None:
        if self._plan.seeds_batches:
            random_state.seed_all(
                random_state.derive(self._plan.base_seed, count * self._plan.num_workers + self._worker_id)
            )

    def fetch(self, size: int) -> Any:
        while self._skipping:  # Without a state, the only way to a place is to go there again.
            self._skipping -= 1
            self._next(size)
        return self._next(size)

    def _next(self, size: int) -> Any:
        if self._ended:
            raise Exhausted
        self._untouched = False
        self._seed(self._count)
        wanted = size if self._plan.batched else 1
        samples = self._hand.draw(self._samples, wanted)
        self._ended = len(samples) < wanted
        if not samples or (self._ended and self._plan.drop_last):
            raise Exhausted
        self._count += 1
        try:
            return self._collate(samples if self._plan.batched else samples[0])
        except StopIteration:  # Stock takes this for the end too.
            self._ended = True
            raise Exhausted from None

    def changes(self) -> Bookmark:
        if self._ended:
            return {"count": self._count, "ended": True} | self._opening
        self._opening = {}
        things = {"dataset": self._dataset, "iterator": self._samples}
        return {"count": self._count} | {key: each.state_dict() for key, each in things.items() if is_stateful(each)}

    def finish(self) -> None:
        """Call before the dataset's next epoch, which must not start from the state that was loaded for this one."""
        if self._untouched:
            self._untouched = False
            with contextlib.suppress(StopIteration):
                collections.deque(self._samples, 0) if self._ended else next(self._samples)
        # A Hugging Face dataset would, until set_epoch() is called.
        if "dataset" in self._mark and getattr(self._dataset, "_starting_state_dict", None) is self._mark["dataset"]:
            self._dataset.load_state_dict(None)


Fetcher = MapFetcher | IterableFetcher


def start(hand: Hand, job: Job, plan: Plan, worker_id: int, mark: Bookmark) -> Fetcher:
    return (IterableFetcher if plan.iterable else MapFetcher)(hand, job, plan, worker_id, mark)
