"""Makes workers' batches in the trainer. Each worker has its own seeds and its own changes to the user's objects.

Between two batches the trainer's objects and generators are as if no sample had been read.
"""

import contextlib
import copy
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from spawnloader._batch import fetchers
from spawnloader._compat import torch_internals
from spawnloader._core import random_state
from spawnloader._core.messages import EpochSettings, UserObjects
from spawnloader._core.worker_positions import WorkerPosition
from spawnloader._native import BATCH, ERROR, EXHAUSTED
from spawnloader._trainer.checks.users_state import Changes, UsersState, WorkersPart, apply, can_be_unloaded
from spawnloader._trainer.local import LocalReader
from spawnloader._transfer.send import payload
from spawnloader._transfer.state import contents, kinds, torch_modes


class Outcome(NamedTuple):
    kind: int
    value: Any = None  # The batch, or the exception.
    changes: WorkerPosition | None = None


class _Worker:
    def __init__(self, position: WorkerPosition, part: WorkersPart) -> None:
        self.position, self.part = position, part
        self.fetcher: fetchers.Fetcher | None = None
        self.is_initialised = self.is_in_epoch = False
        self.failure: Exception | None = None
        self.library_changes: Changes = {}  # Not all, since other threads use the libraries too.


class Emulation:
    is_check = False  # A check also takes back samples' patches of known packages, which costs time for each batch.

    def __init__(
        self, objects: UserObjects, state: UsersState, settings: EpochSettings, positions: list[WorkerPosition]
    ) -> None:
        self._objects, self._state, self._settings = objects, state, settings
        self._workers = [_Worker(copy.deepcopy(each), state.new_part()) for each in positions]

    def begin_epoch(self, settings: EpochSettings) -> None:
        self._settings = settings
        for worker in self._workers:
            worker.is_in_epoch, worker.position = False, {} if worker.is_initialised else worker.position

    def run(self, number: int, index: Any, seed: int | None) -> Outcome:
        worker, settings = self._workers[number], self._settings
        with self._as_worker(number):
            try:
                fetcher = self._fetcher_of(number)
                if settings.iterable:
                    index = len(index) if settings.batched else 0
                elif seed is not None and settings.seeds_batches:
                    random_state.seed_all(seed)
                try:
                    # A copy, because the dataset may use its buffers again.
                    with (
                        _noting_library_changes(worker, self._state, True)
                        if self.is_check
                        else contextlib.nullcontext()
                    ):
                        outcome = Outcome(BATCH, copied(fetcher.fetch(index)))
                except fetchers.Exhausted:
                    outcome = Outcome(EXHAUSTED)
                return outcome._replace(changes=copied(fetcher.changes()) if settings.tracks_positions else None)
            except Exception as error:
                worker.failure = None if worker.is_in_epoch else error
                return Outcome(ERROR, error)

    @contextlib.contextmanager
    def _as_worker(self, number: int) -> Iterator[None]:
        worker, settings = self._workers[number], self._settings
        with self._state.changed_by(worker.part), torch_modes.workers_device(), contextlib.ExitStack() as steps:
            steps.callback(setattr, random_state, "batch_seed", random_state.batch_seed)
            steps.callback(torch_internals.clear_worker_info)
            seed = settings.base_seed + number
            torch_internals.set_worker_info(number, settings.num_workers, seed, self._objects.dataset)
            steps.callback(self._take_back_library_changes, worker)
            with payload.lock:
                apply(payload.libraries().graph, worker.library_changes)
            yield

    @staticmethod
    def _take_back_library_changes(worker: _Worker) -> None:
        with payload.lock:
            apply(payload.libraries().graph, {node: each[::-1] for node, each in worker.library_changes.items()})

    def _fetcher_of(self, number: int) -> fetchers.Fetcher:
        worker, settings, objects = self._workers[number], self._settings, self._objects
        if worker.failure is not None:
            raise worker.failure
        if worker.is_in_epoch and worker.fetcher:
            return worker.fetcher
        if worker.fetcher:
            worker.fetcher.finish()
        if not worker.is_initialised or settings.reseeds:
            torch.set_num_threads(1)
            random_state.seed_worker(settings.base_seed, number)
        if settings.datapipe_seed is not None:
            torch_internals.seed_datapipe(objects.dataset, settings.datapipe_seed)
        if not worker.is_initialised and objects.worker_init_fn is not None:
            with _process_preserved(), _noting_library_changes(worker, self._state):
                objects.worker_init_fn(number)
        worker.is_initialised = True
        if torch_internals.is_default_collate(objects.collate_fn):
            objects = objects._replace(collate_fn=_collate_privately)
        worker.fetcher = fetchers.start(LocalReader(), objects, settings, number, worker.position)
        worker.is_in_epoch = True
        return worker.fetcher


def _collate_privately(samples: Any) -> Any:
    """In a worker torch would stack them into its own shared memory."""
    torch_internals.clear_worker_info()
    return torch_internals.default_collate()(samples)


@contextlib.contextmanager
def _noting_library_changes(worker: _Worker, state: UsersState, only_patches: bool = False) -> Iterator[None]:
    graph, loaded = payload.libraries().graph, set(sys.modules)
    with payload.lock:
        before = {node: contents.current(graph, node) for node in graph.changed()}
    try:
        yield
    finally:
        with payload.lock:
            # What an import has registered must stay, since the module does.
            for node in graph.changed() if all(map(can_be_unloaded, sys.modules.keys() - loaded)) else ():
                old, new = before.get(node) or contents.recorded(graph, node), contents.current(graph, node)
                is_left = only_patches and graph.kind(node) not in (kinds.MODULE, kinds.CLASS)
                if not (is_left or contents.are_equal(old, new)) and not state.follows(graph.object(node)):
                    worker.library_changes[node] = worker.library_changes.get(node, (old,))[0], new


@contextlib.contextmanager
def _process_preserved() -> Iterator[None]:
    """For what a worker_init_fn often sets for its whole process."""
    with contextlib.ExitStack() as steps:
        if sys.platform != "win32":
            steps.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        if cv2 := sys.modules.get("cv2"):
            steps.callback(cv2.setNumThreads, cv2.getNumThreads())
        yield


def copied(batch: Any) -> Any:
    try:
        return copy.deepcopy(batch)
    except (TypeError, RuntimeError):
        return batch
