"""One crew of workers, from being sent the dataset to having dropped it."""

import hashlib
import marshal
import pickle
import time
from typing import Any

from spawnloader import _diagnosis, _launch, _native, _notes, _runtime
from spawnloader._carry.parcel import Parcel
from spawnloader._diagnosis import Activity
from spawnloader._job import Assignment, Job, Plan
from spawnloader._options import Options
from spawnloader._patience import Patience
from spawnloader._runtime import DEATH, FINISHED, NOTE, NOTHING, SLICE_SECONDS


class Shift:
    def __init__(self, job: Job, plan: Plan, options: Options, prefetch: int, in_order: bool) -> None:
        demand = _launch.demand(tag_of(job.worker_init_fn), options.reuse_workers)
        pool = _runtime.pool()
        pool.reserve(demand, plan.num_workers)  # They can start while the dataset is pickled.
        self.parcel: Parcel | None = Parcel(job, plan.num_workers)
        environment = _launch.worker_environment()
        payloads = [
            pickle.dumps(Assignment(worker, plan, environment, self.parcel.address, self.parcel.side_table()))
            for worker in range(plan.num_workers)
        ]
        self.crew = _native.Crew(pool, demand, payloads, prefetch, in_order, options.max_shared_bytes)
        self._plan = plan
        self._hint = self.parcel.crash_hint
        self._closed = False
        self._reported_stall = False

    @property
    def is_open(self) -> bool:
        return not (self._closed or self.crew.inherited or self.crew.await_dismissal(0))

    def submit(self, index: Any) -> None:
        if self._plan.iterable:
            index = len(index) if self._plan.batched else 0
        payload = _native.encode_indices(index)
        if payload is None and self.parcel:
            payload = b"P" + self.parcel.dumps_index(index)
        if payload is not None:
            self.crew.submit(payload)

    def wait(self, timeout: float) -> tuple[int, Any, int]:
        """The next delivery, or the end. Raises if a worker dies or the timeout passes."""
        patience = None
        first = min(timeout, SLICE_SECONDS) if timeout > 0 else SLICE_SECONDS
        while True:
            event = kind, body, _ = self.crew.next(first)
            if kind == DEATH:
                self._closed = True
                raise _diagnosis.death(Activity(*body), self._indices, self._hint)
            if kind == NOTE:
                _notes.deliver(body)
            elif kind != NOTHING:
                return event
            # Also after a note, so that a worker that is stuck but talkative still times out.
            if patience is None:
                patience = Patience(timeout, self._activities, self._indices, first if kind == NOTHING else 0)
            self._reported_stall |= patience.check(not self._reported_stall)

    def close(self, seconds: float) -> None:
        """Dismisses the workers, and waits that long for them to drop the dataset."""
        self._closed = True
        if self.crew.inherited:
            return
        self.crew.dismiss()
        deadline = time.monotonic() + seconds
        while True:
            left = deadline - time.monotonic()
            kind, body, _ = self.crew.next(min(left, SLICE_SECONDS))
            if kind == NOTE:
                _notes.deliver(body)
            elif kind == FINISHED or left <= 0:
                break
        self.parcel = None

    def activity(self, worker: int, seconds: float = 0) -> Activity:
        return Activity(*self.crew.activity(worker, seconds))

    def _activities(self) -> list[Activity]:
        return [self.activity(worker) for worker in range(self._plan.num_workers)]

    def _indices(self, payload: bytes) -> list[Any]:
        if self._plan.iterable:
            return []
        index = _native.decode_indices(payload)
        if isinstance(index, bytes):
            index = pickle.loads(index[1:])
        return list(index) if self._plan.batched else [index]


def tag_of(init: Any) -> str:
    """Names a worker_init_fn by its code, since frameworks wrap the same one afresh for every loader."""
    if init is None:
        return ""
    while hasattr(init, "func"):
        init = init.func
    code = getattr(init, "__code__", None)
    name = getattr(init, "__qualname__", type(init).__qualname__)
    place = (code.co_code, code.co_names, code.co_filename, code.co_firstlineno) if code else None
    return hashlib.sha256(marshal.dumps((name, place), 2)).hexdigest()
