"""The iterator of torchdata's StatefulDataLoader under install(). Its states are torchdata's, in both directions.

A state is a snapshot, and the number of batches to make again after it. A snapshot can be taken whenever the last
result of every worker came with that worker's state.
"""

import collections
import copy
import dataclasses
import warnings
from typing import Any

from spawnloader._compat import torch_internals, torchdata_internals
from spawnloader._compat.torchdata_internals import Snapshot, State
from spawnloader._core import errors, worker_positions
from spawnloader._core.messages import EpochSettings
from spawnloader._core.options import Options
from spawnloader._core.worker_positions import WorkerPosition
from spawnloader._native import FINISHED
from spawnloader._trainer.group.worker_group import TaskResult
from spawnloader._trainer.iterator import Iterator


class TorchdataIterator(Iterator):
    def __init__(self, loader: Any, options: Options, saved: Any) -> None:
        workers, every = loader.num_workers, loader.snapshot_every_n_steps or 0
        self.resuming = None if saved is None else torchdata_internals.read_state(copy.deepcopy(saved), workers)
        # Workers take turns, so they all reach a multiple of this period in the same round. A restart needs each state.
        self.period = 1 if options.max_restarts else every and max(every // workers, 1)
        self.current: list[WorkerPosition | None] = [None] * workers
        if options.seeding != "worker":
            errors.warn_once(
                "torchdata's StatefulDataLoader keeps torch's seeding: for seeding=\"batch\", use spawnloader's"
            )
        super().__init__(loader, dataclasses.replace(options, seeding="worker"))
        state, self.resuming = self.resuming, None
        if state is not None:
            self.catch_up(state)

    def settings(self) -> EpochSettings:
        settings = super().settings()
        return (
            settings if self.needs_no_python else settings._replace(tracks_positions=True, snapshot_period=self.period)
        )

    def start_sampler(self, loader: Any, first_iter: bool) -> None:
        super().start_sampler(loader, first_iter)
        self._finished = False  # torchdata's loader reads this.
        self.drawn = self.submitted = 0
        self.sampler_states: dict[int, dict[str, Any]] = {}  # By task.
        self.ahead: collections.deque[TaskResult] = collections.deque()  # Results that state_dict() had to wait for.
        self.initial: dict[int, WorkerPosition] = {}
        self.stale: set[int] = set()  # The workers that have moved on from their state in `current`.
        # A map-style dataset's worker may get no task, and then still has the state that it had before this epoch.
        self.before = self.current
        self.current = [None] * self._num_workers
        step, last_worker = 0, self._num_workers - 1
        if self.resuming is not None:
            saved = self.resuming.snapshot
            self.drawn = torchdata_internals.load_sampler(self, saved.sampler, torch_internals.is_iterable(self))
            if not self.must_read_again(saved):
                step, last_worker, self.before = saved.step, saved.last_worker, saved.workers
        self._num_yielded = step
        self.snapshot = Snapshot(step, last_worker, self.save_sampler(), list(self.current))

    def save_sampler(self) -> dict[str, Any]:
        return torchdata_internals.save_sampler(self, self.drawn)

    def must_read_again(self, saved: Snapshot) -> bool:
        return torch_internals.is_iterable(self) and not any(saved.workers)

    def starting_point(self) -> tuple[list[WorkerPosition], int]:
        loaded = self.before if self.resuming else [None] * self._num_workers
        return [each or {} for each in loaded], self.snapshot.last_worker + 1

    def catch_up(self, state: State) -> None:
        saved = state.snapshot
        if saved.step > self._num_yielded:
            warnings.warn(
                "the iterable dataset has no state_dict(), so resuming reads it again up to the saved place",
                stacklevel=2,
            )
        for _ in range(saved.step + state.steps_since - self._num_yielded):
            try:
                next(self)
            except StopIteration:
                raise ValueError("cannot resume: the dataset ends before the saved place") from None
        self._finished = state.finished

    def _try_put_index(self) -> None:
        assert self.group
        try:
            index = self._next_index()
        except StopIteration:
            self.note_samplers_end()
            return
        self.drawn += 1
        if (task := self.group.submit(index)) is None:
            return
        self.submitted += 1
        ends_a_round = self.period and self.submitted % (self.period * self._num_workers) == 0
        # With an iterable dataset, a round gets shorter as workers run out, so any task may end one. Saving after each
        # task is cheap there, because the sampler's state is only a count.
        if ends_a_round or self.period == 1 or (self.period and torch_internals.is_iterable(self)):
            self.sampler_states[task] = self.save_sampler()
        self.numbers[task] = task  # record_result() gets it back.

    def receive(self, may_wait: bool) -> TaskResult | None:
        result = super().take(may_wait)
        if result is not None and result.changes and "initial" in result.changes:
            self.initial.setdefault(result.worker, result.changes.pop("initial"))
        return result

    def take(self, may_wait: bool) -> TaskResult | None:
        return self.ahead.popleft() if self.ahead else self.receive(may_wait)

    def record_result(self, count: int, number: int, worker: int, changes: WorkerPosition | None) -> None:
        super().record_result(count, number, worker, changes)
        self.last = worker, self.sampler_states.pop(number, None)
        if changes:
            self.current[worker] = changes
            self.stale.discard(worker)
        elif worker_positions.has_state(self.initial.get(worker, {})):
            self.stale.add(worker)

    def _next_data(self) -> Any:
        try:
            batch = super()._next_data()
        except StopIteration:
            self._finished = True
            raise
        worker, sampler = self.last
        if sampler is not None and not self.stale:
            self.snapshot = Snapshot(self._num_yielded + 1, worker, sampler, list(self.current))
        return batch

    def wait_for_initial_states(self) -> None:
        while len(self.initial) < self._num_workers and not (self._shutdown or self.needs_no_python):
            result = self.receive(True)
            if result is None or result.kind == FINISHED:
                return
            self.ahead.append(result)

    def state_dict(self) -> dict[str, Any]:
        self.wait_for_initial_states()
        workers = [
            each or self.initial.get(worker, self.before[worker]) for worker, each in enumerate(self.snapshot.workers)
        ]
        state = State(self.snapshot._replace(workers=workers), self._num_yielded - self.snapshot.step, self._finished)
        return torchdata_internals.write_state(state, torch_internals.is_iterable(self))
