"""Makes a batch as stock's fetchers do, telling the trainer which sample is in hand."""

import random
import sys
from typing import Any

from spawnloader import _native
from spawnloader._carry import undo
from spawnloader._imports import when_imported
from spawnloader._job import Job, Plan


class Exhausted(Exception):  # noqa: N818
    """An iterable dataset has no more for this worker."""


def seed_worker(plan: Plan, worker_id: int) -> None:
    seed = plan.base_seed + worker_id
    random.seed(seed)

    def seed_numpy() -> None:
        generators = sys.modules["numpy"].random
        entropy = [worker_id, plan.base_seed & 0xFFFFFFFF, plan.base_seed >> 32, 0]
        generators.seed(generators.SeedSequence(entropy).generate_state(4))

    undo.later(when_imported("numpy", seed_numpy))
    undo.later(when_imported("torch", lambda: sys.modules["torch"].manual_seed(seed)))


class MapFetcher:
    def __init__(self, session: _native.Session, job: Job, plan: Plan) -> None:
        self._session = session
        self._dataset, self._collate = job.dataset, job.collate_fn
        self._batched = plan.batched

    def fetch(self, index: Any) -> Any:
        session = self._session
        if not self._batched:
            return self._collate(session.fetch(self._dataset, (index,))[0])
        if fetch_all := getattr(self._dataset, "__getitems__", None):
            session.enter(_native.SAMPLE)
            samples = fetch_all(index)
            session.enter(_native.COLLATING)
            return self._collate(samples)
        return self._collate(session.fetch(self._dataset, index))


class IterableFetcher:
    def __init__(self, session: _native.Session, job: Job, plan: Plan) -> None:
        self._session = session
        self._samples, self._collate = iter(job.dataset), job.collate_fn
        self._plan = plan
        self._ended = False

    def fetch(self, size: int) -> Any:
        wanted = size if self._plan.batched else 1
        samples = [] if self._ended else self._session.draw(self._samples, wanted)
        self._ended = len(samples) < wanted
        if not samples or (self._ended and self._plan.drop_last):
            raise Exhausted
        try:
            return self._collate(samples if self._plan.batched else samples[0])
        except StopIteration:  # Stock takes this for the end too.
            raise Exhausted from None
