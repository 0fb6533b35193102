"""Takes the place of an iterator's workers if they cannot give the right batches: the trainer makes them, in turn."""

import collections
import os
from collections.abc import Callable
from typing import Any

from spawnloader._core.messages import EpochSettings
from spawnloader._native import EXHAUSTED, FINISHED
from spawnloader._trainer.checks.emulation import Emulation
from spawnloader._trainer.group.worker_group import TaskResult
from spawnloader._trainer.hosts.host_reports import HostReports
from spawnloader._trainer.stats import EpochStats


class LocalGroup:
    """It has what an iterator uses of `WorkerGroup`."""

    has_lost_a_call = False
    log = None

    def __init__(self, emulation: Emulation, workers: int, first_worker: int) -> None:
        self._emulation: Emulation | None = emulation
        self._workers, self.turn = workers, first_worker % workers
        self._pid = os.getpid()
        self.tasks: collections.deque[tuple[int, Any, int | None]] = collections.deque()
        self.exhausted: set[int] = set()
        self.next_task = self.delivered = self._delivered_before = 0
        self.hosts = HostReports(workers)
        self.epoch_stats = EpochStats(self._measure)

    @property
    def is_open(self) -> bool:
        return self._emulation is not None

    @property
    def is_inherited(self) -> bool:
        return self._pid != os.getpid()

    def submit(self, index: Any, seed: int | None = None) -> int | None:
        if self._emulation is None or len(self.exhausted) == self._workers:
            return None
        self.tasks.append((self.next_task, index, seed))
        self.next_task += 1
        return self.next_task - 1

    def begin_epoch(self, settings: EpochSettings) -> None:
        assert self._emulation
        self._emulation.begin_epoch(settings)
        self.tasks.clear()
        self.exhausted.clear()
        self.turn, self._delivered_before = 0, self.delivered

    def take(self, timeout: float | None, _feed: Callable[[], None]) -> TaskResult | None:
        if self._emulation is None or not self.tasks or len(self.exhausted) == self._workers:
            return TaskResult(FINISHED, self.delivered)
        if timeout is None:  # Nothing is ready before it is asked for.
            return None
        turns = ((self.turn + step) % self._workers for step in range(self._workers))
        worker = next(each for each in turns if each not in self.exhausted)
        self.turn = worker + 1
        task, index, seed = self.tasks.popleft()
        self.delivered += 1  # If the batch is interrupted, the iterator sees that one is missing.
        kind, value, changes = self._emulation.run(worker, index, seed)
        if kind == EXHAUSTED:
            self.exhausted.add(worker)
        return TaskResult(kind, self.delivered, worker, task, value, changes)

    def end_tasks(self) -> None:
        """It holds no hosts."""

    def check_memory(self) -> None:
        """It starts no hosts."""

    def close(self, _seconds: float) -> None:
        if self._emulation is not None:
            self.epoch_stats.stop(self._measure())
        self._emulation = None

    def _measure(self) -> dict[str, Any]:
        return {"batches": self.delivered - self._delivered_before, "is_fallback": True}
