"""The workers of one iterator, from being sent the dataset to having dropped it."""

import pickle
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from spawnloader import _native
from spawnloader._core import pools, task_encoding, worker_positions
from spawnloader._core.messages import Plan
from spawnloader._core.options import Options
from spawnloader._core.pools import SLICE_SECONDS
from spawnloader._core.worker_positions import Bookmark
from spawnloader._cuda import batches
from spawnloader._native import BATCH, DEATH, ERROR, FINISHED, HUNGRY, NOTE, NOTHING
from spawnloader._trainer import diagnosis, worker_output
from spawnloader._trainer.diagnosis import Activity
from spawnloader._trainer.python_protocol import Work
from spawnloader._trainer.stats import Meter, Stats, make_stats
from spawnloader._trainer.timeout import Patience

# A sample that has killed this many workers in a row will kill the next one too.
_MOST_VICTIMS = 5


class Delivery(NamedTuple):
    kind: int
    count_so_far: int
    worker: int = 0
    task: int = 0
    value: Any = None  # The batch, or the exception.
    changes: Bookmark | None = None


class Schedule(NamedTuple):
    prefetch: int
    in_order: bool
    first_worker: int


class Crew:
    def __init__(
        self,
        work: Work,
        demand: _native.Demand,
        plan: Plan,
        options: Options,
        schedule: Schedule,
        marks: list[Bookmark],
    ) -> None:
        self._work: Work | None = work
        self._plan, self._options = plan, options
        self._marks = list(marks)  # As of the deliveries that have been taken, which may be ahead of the user.
        self._pool = pools.pool(options.uploads)
        self._window = schedule.prefetch * plan.num_workers
        self.native = _native.Crew(
            self._pool,
            demand,
            [work.begin(worker, plan, mark) for worker, mark in enumerate(marks)],
            schedule.prefetch,
            schedule.in_order,
            plan.seeds_batches and not plan.iterable,
            schedule.first_worker,
            options.max_shared_bytes,
            options.max_restarts > 0,
        )
        self._receiver: batches.Receiver | None = None
        self._deaths: list[tuple[bytes | None, int]] = []
        self.meter = Meter(self._measure)
        self._closed = False
        self._reported_stall = False

    @property
    def is_open(self) -> bool:
        return not (self._closed or self.native.inherited or self.native.await_dismissal(0))

    def submit(self, index: Any, seed: int | None = None) -> int | None:
        if self._work is None:
            return None
        payload = self._work.task(index, self._plan, seed)
        if self._receiver is None:
            return self.native.submit(payload)
        blocks = self._receiver.take_blocks()
        task = self.native.submit(
            task_encoding.offered(payload, {ordinal: block.ticket for ordinal, block in blocks.items()})
        )
        self._receiver.lease(task, blocks)
        return task

    def restart(self, plan: Plan) -> None:
        self._plan = plan
        self._marks = [worker_positions.for_next_epoch(mark) for mark in self._marks]
        self._deaths.clear()
        self.native.restart(pickle.dumps(plan))
        if self._receiver is not None:
            self._receiver.restart()

    def take(self, timeout: float | None, feed: Callable[[], None]) -> Delivery | None:
        """The next delivery, or the end. Raises if a worker dies or the timeout passes.

        A timeout of 0 is none, and with None it does not wait. It calls `feed` when workers could use another task.
        """
        patience = None
        first = 0.0 if timeout is None else min(timeout or SLICE_SECONDS, SLICE_SECONDS)
        while True:
            kind, body, count = self.native.next(first)
            if kind < NOTE:
                return self._open(kind, count, *body)
            if kind == FINISHED:
                return Delivery(kind, count)
            if kind == DEATH:
                self._bury(Activity(*body[0]), body[1])
            elif kind == NOTE:
                self._hear(body)
            elif kind == HUNGRY:
                feed()
            elif timeout is None:
                return None
            # Also after a note, so that a worker that is stuck but talkative still times out.
            if timeout is not None:
                patience = patience or Patience(timeout, self._activities, self._indices, first * (kind == NOTHING))
                self._reported_stall |= patience.check(not self._reported_stall)

    def _open(self, kind: int, count: int, worker: int, structure: bytes, leaves: list[Any], task: int) -> Delivery:
        assert self._work
        value = changes = None
        try:
            if kind == BATCH:
                value = self._work.batch(structure, leaves)
                if self._plan.bookmarks:
                    value, changes = value
            elif kind == ERROR:
                value = self._work.error(structure, leaves, worker)
            else:
                changes = self._work.batch(structure, leaves)
        except Exception as error:
            kind, value = ERROR, error
        if changes:
            self._marks[worker] = worker_positions.advanced(self._marks[worker], changes)
        if self._receiver is not None:
            self._receiver.release(task)
        return Delivery(kind, count, worker, task, value, changes)

    def _hear(self, note: bytes) -> None:
        if not note.startswith(batches.NOTE):
            worker_output.deliver(note)
        elif not self._closed:
            self._receiver = self._receiver or batches.Receiver(self.native, self._window)
            self._receiver.hear(note)

    def _bury(self, last: Activity, replaceable: bool) -> None:
        if pools.is_exiting and threading.current_thread().daemon:
            raise SystemExit  # It ends the thread without a word.
        assert self._work
        self._deaths.append((last.task, last.position))
        allowed, hint = self._options.max_restarts, self._work.crash_hint
        poisoned = bool(last.indices(self._indices)) and self._deaths.count(self._deaths[-1]) >= _MOST_VICTIMS
        if replaceable and len(self._deaths) <= allowed and not poisoned:
            self.native.replace(last.worker, self._work.begin(last.worker, self._plan, self._marks[last.worker]))
            what = diagnosis.death(last, self._indices, hint)
            warnings.warn(
                f"spawnloader: restart {len(self._deaths)} of {allowed}. {what}", RuntimeWarning, stacklevel=6
            )
            return
        self._closed = True
        self._deaths.pop()
        raise diagnosis.death(last, self._indices, hint, len(self._deaths))

    def close(self, seconds: float) -> None:
        """Dismisses the workers, and waits that long for them to drop the dataset."""
        self._closed = True
        if self.native.inherited:
            return
        self.native.dismiss()
        if (work := self._work) is not None:
            self.meter.stop(self._measure())
            self._work = None
            # Workers may still have device blocks open. The parcel is needed only by one that is about to read it.
            if blocks := [*work.kept, *(self._receiver.close() if self._receiver else ())]:
                pools.keep_until_gone(self.native, blocks)
            self._receiver = None
        deadline = time.monotonic() + seconds
        while True:
            left = deadline - time.monotonic()
            kind, body, _ = self.native.next(min(left, SLICE_SECONDS))
            if kind == NOTE:
                self._hear(body)
            elif kind == FINISHED or left <= 0:
                break
        pools.drop_what_was_kept()

    def _measure(self) -> Stats:
        *totals, workers, slowest = self.native.tally()
        _, capacity, used = self._pool.view()
        parts = ("batches", "sample_seconds", "collation_seconds", "idle_seconds")
        samples = [(seconds, position, self._indices(task)) for seconds, position, task in slowest]
        return make_stats(
            *totals,
            workers=[dict(zip(parts, each, strict=True)) for each in workers],
            slowest=[
                {"indices": indices[at : at + 1] or indices, "seconds": seconds} for seconds, at, indices in samples
            ],
            shared_bytes=used,
            pool_bytes=capacity,
            restarts=len(self._deaths),
            cuda_route=self._receiver.route if self._receiver else None,
            seeds_batches=self._plan.seeds_batches,
        )

    def activity(self, worker: int, seconds: float = 0) -> Activity:
        return Activity(*self.native.activity(worker, seconds))

    def _activities(self) -> list[Activity]:
        return [self.activity(worker) for worker in range(self._plan.num_workers)]

    def _indices(self, task: bytes) -> list[Any]:
        if self._plan.iterable or self._work is None:
            return []
        try:
            index = self._work.index_in(task)
            return list(index) if self._plan.batched else [index]
        except Exception:  # A sampler may yield anything, and this is only for a report.
            return []
