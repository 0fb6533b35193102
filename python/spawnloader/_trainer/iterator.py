"""The iterator of a loader with workers."""

import _thread
import sys
import threading
import time
import types
import warnings
from typing import Any

from torch.autograd.profiler import record_function

from spawnloader._compat import lightning_internals, torch_internals
from spawnloader._core import interrupts, nested, pools, worker_positions
from spawnloader._core.errors import WorkerDied
from spawnloader._core.messages import EpochSettings, UserObjects
from spawnloader._core.options import Options, saves_state
from spawnloader._cuda.upload import Upload
from spawnloader._native import BATCH, ERROR, FINISHED
from spawnloader._trainer import acquire
from spawnloader._trainer.checks import check
from spawnloader._trainer.checks.check import Check
from spawnloader._trainer.checks.emulation import Emulation
from spawnloader._trainer.checks.local_group import LocalGroup
from spawnloader._trainer.epochs.epoch_sampler import EpochSampler
from spawnloader._trainer.epochs.history import LoaderHistory
from spawnloader._trainer.group.cpp_protocol import CppProtocol, needs_no_python
from spawnloader._trainer.group.lookahead import Lookahead, Pinning
from spawnloader._trainer.group.proxy import WorkerProxy
from spawnloader._trainer.group.python_protocol import PythonProtocol, WorkerProtocol
from spawnloader._trainer.group.timeout import announced_if_slow
from spawnloader._trainer.group.worker_group import INTERRUPTED, Schedule, TaskResult, WorkerGroup
from spawnloader._trainer.hosts.host_reports import TooManyWorkers
from spawnloader._trainer.timing.waits import WaitClock
from spawnloader._transfer.send.payload import MustStay

# A dropped iterator waits only this long for its workers. That is enough for most to close their files, which a script
# may delete next.
_BRIEF_SECONDS = 0.1
_FOREVER = float("inf")
# These iterators stay at their end. A sampler's own class may start again, and stock would go on with it.
_ENDING_FOR_GOOD: tuple[type, ...] = (types.GeneratorType, type(iter([])), type(iter(())), type(iter(range(0))))


class Iterator(torch_internals.Members, torch_internals.StockIterator):  # type: ignore[misc]
    """Its members that start with an underscore are stock's."""

    group: WorkerGroup | LocalGroup | None = None
    check: Check | None = None
    lookahead: Lookahead | None = None
    cache: tuple[str, int] | None = None
    is_profiled = False
    batches_taken = 0
    _shutdown = True
    _is_finalizing = staticmethod(sys.is_finalizing)  # This module's globals are gone by then.

    @interrupts.never_dropped()
    def __init__(self, loader: Any, options: Options) -> None:
        sys.audit("spawnloader.iterate")
        clock = self.clock = WaitClock()
        lightning_internals.drop_finished_iterators(Iterator)
        self.options, self.history = options, LoaderHistory.of(loader)
        self.saves = saves_state(loader)
        self.epoch = self.next_epoch(loader)
        self.set_up(loader, self.epoch.seed if self.epoch else None)
        self._prefetch_factor = loader.prefetch_factor
        self._in_order = getattr(loader, "in_order", True)
        if self._num_workers <= 0:
            raise AssertionError("num_workers must be greater than 0 for MultiProcessingDataLoaderIter")
        if self._prefetch_factor <= 0:
            raise AssertionError("prefetch_factor must be greater than 0 for MultiProcessingDataLoaderIter")
        self._worker_init_fn = self.sharding(loader.worker_init_fn)
        self.window = self._prefetch_factor * self._num_workers
        self.needs_no_python = needs_no_python(loader)
        acquire.check(loader, options)
        self.begin_caching()
        objects, protocol = UserObjects(self._dataset, self._collate_fn, self._worker_init_fn), None
        if not self.history.fallback:
            requirements = acquire.reserve(loader, options)  # Hosts can start while the dataset is written.
            protocol = self.make_protocol(objects, acquire.name_of(loader))
        self.lookahead = self.make_lookahead()
        self.start_sampler(loader, first_iter=True)
        positions, first_worker = self.starting_point()
        schedule = Schedule(
            self._prefetch_factor, bool(self._in_order), first_worker, acquire.scaling_of(loader, options)
        )
        if protocol is None:
            emulation = Emulation(objects, check.whole_state(objects), self.settings(), positions)
            self.group = LocalGroup(emulation, self._num_workers, first_worker)
            self._workers = []
        else:
            self.group = group = WorkerGroup(protocol, requirements, self.settings(), options, schedule, positions)
            self._workers = [WorkerProxy(group, worker) for worker in range(self._num_workers)]
            self.history.snapshots, self.history.hosts = protocol.snapshots, group.hosts
        self._shutdown = False
        self.group.epoch_stats.clock = clock
        acquire.note_hosts_taken(loader)
        self.history.iterators.add(self)
        self.history.stats = self.group.epoch_stats.read
        self.prefetch()
        try:
            self.group.check_memory()
        except MemoryError:
            self.close(0)
            raise
        clock.end_iter()

    def begin_caching(self) -> None:
        self.cache = self.history.cache.begin_epoch(self.options.cache_budget, self._num_workers, self.window)

    def make_protocol(self, objects: UserObjects, name: str) -> WorkerProtocol | None:
        """None if the loader must stay in the trainer."""
        if self.needs_no_python:
            return CppProtocol(self._dataset, self._auto_collation)
        try:
            with announced_if_slow("preparing the dataset for the workers"):
                protocol = PythonProtocol(
                    objects, self.settings(), self.options.light_hosts, self.history.needed_torch()
                )
        except MustStay as reason:
            check.fall_back(self.history, name, str(reason))
            return None
        self.check = Check(objects, protocol.payload, self.history, name)
        return protocol

    def next_epoch(self, loader: Any) -> EpochSampler | None:
        return self.history.next_epoch(loader) if self.saves or self.options.seeding == "batch" else None

    def starting_point(self) -> tuple[list[worker_positions.WorkerPosition], int]:
        """Each worker's position, and the worker that makes the first batch."""
        if self.epoch is None:
            return [{} for _ in range(self._num_workers)], 0
        return self.epoch.positions, self.epoch.progress().next_worker

    def make_lookahead(self) -> Lookahead | None:
        if self.options.uploads:
            return Lookahead(Upload(self.options.device, pools.pool(uploads=True)))
        return Lookahead(Pinning(self._pin_memory_device, self.window)) if self._pin_memory else None

    def settings(self) -> EpochSettings:
        iterable, seeds_batches = torch_internals.is_iterable(self), self.options.seeding == "batch"
        restarts_need_state = self.options.max_restarts > 0 and worker_positions.is_stateful(self._dataset)
        return EpochSettings(
            *(self._num_workers, self._base_seed, iterable, self._auto_collation, self._drop_last, self._shared_seed),
            seeds_batches=seeds_batches,
            tracks_positions=(self.saves or restarts_need_state) and not self.needs_no_python,
            tracks_random_state=self.saves and not (iterable or seeds_batches),
            reseeds=self.epoch is not None and self._persistent_workers and self.history.epochs > 1,
            native=self.options.native,
            cache=self.cache,
        )

    def start_sampler(self, loader: Any, first_iter: bool) -> None:
        self.handled = -1  # It stays -1 if the lines that follow are interrupted, and next() then raises.
        self.numbers: dict[int, int] = {}  # For each task in flight, its batch's number.
        self.reset_sampler(loader, first_iter, self.epoch.seed if self.epoch else None)

    def prefetch(self) -> None:
        assert self.group
        for _ in range(self.window):
            self._try_put_index()
        self.failure: BaseException | None = None
        self.handled = self.group.delivered

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        assert self.group
        if not self.group.is_open or self.group.has_lost_a_call:
            self.close(0)
            Iterator.__init__(self, loader, self.options)
            return
        self.clock = WaitClock()
        self.epoch = self.next_epoch(loader)
        self.start_sampler(loader, first_iter)
        self.begin_caching()
        self.group.begin_epoch(self.settings())
        self.group.epoch_stats.clock = self.clock
        if self.lookahead is not None:
            self.lookahead.clear()
        self.prefetch()
        self.clock.end_iter()

    def _try_put_index(self) -> None:
        assert self.group
        if self.epoch is None:
            try:
                index = self._next_index()
            except StopIteration:
                self.note_samplers_end()
                return
            self.group.submit(index)
        elif step := self.epoch.next():
            number, index, seed = step
            if (task := self.group.submit(index, seed)) is not None:
                self.numbers[task] = number
        else:
            self.group.end_tasks()

    def note_samplers_end(self) -> None:
        if self.group and type(self._sampler_iter) in _ENDING_FOR_GOOD:
            self.group.end_tasks()

    def __next__(self) -> Any:
        self.is_profiled, taken = torch_internals.is_profiling(), self.batches_taken
        try:
            if self.is_profiled:
                return super().__next__()
            batch = self._next_data()
        except BaseException:
            if self.batches_taken != taken:  # Ctrl+C can strike while a batch is on its way to the caller.
                self.failure = RuntimeError(INTERRUPTED)
            raise
        self._num_yielded += 1
        if self._IterableDataset_len_called is not None and self._num_yielded > self._IterableDataset_len_called:
            warnings.warn(
                f"Length of IterableDataset {self._dataset} was reported to be {self._IterableDataset_len_called}"
                f"(when accessing len(dataloader)), but {self._num_yielded} samples have been fetched. Each worker has "
                "its own copy of the dataset: use get_worker_info() to give each a share.",
                stacklevel=2,
            )
        return batch

    def take(self, may_wait: bool) -> TaskResult | None:
        result, group = self.take_unchecked(may_wait), self.group
        if result is None or self.check is None or type(group) is not WorkerGroup:
            return result
        if result.kind == ERROR or not self.history.checked.issuperset(group.hosts.doubts):
            began = time.perf_counter()
            result, local = self.check.examine(group, result)
            self.clock.known["checking"] += time.perf_counter() - began
            if local is not None:
                self.group, self.check, self.history.stats = local, None, local.epoch_stats.read
                local.epoch_stats.clock = self.clock
                group.close(0)
        return result

    def take_unchecked(self, may_wait: bool) -> TaskResult | None:
        assert self.group
        if may_wait and self.is_profiled:
            if result := self.group.take(None, self._try_put_index):
                return result
            with record_function("spawnloader: waiting for a batch"):
                return self.group.take(self._timeout, self._try_put_index)
        return self.group.take(self._timeout if may_wait else None, self._try_put_index)

    def _next_data(self) -> Any:
        if self.failure is not None:
            raise _copy_of(self.failure)
        if self._shutdown:
            raise StopIteration
        began, clock = time.perf_counter(), self.clock
        try:
            return self.next_batch()
        finally:
            if not (clock.has_first or self._shutdown):
                acquire.note_first_batch(self.history, self.options, int(self._num_workers), self._persistent_workers)
            clock.end_next(began)

    def next_batch(self) -> Any:
        while not self._shutdown:
            began = time.perf_counter()
            try:
                result = self.take(True) if self.lookahead is None else self.lookahead.next(self.take)
            except (WorkerDied, TooManyWorkers) as death:
                self.failure = _copy_of(death)
                self.close(0)
                raise
            assert result
            kind, count, worker, task, value, changes = result
            del result
            self.history.cache.after_batch(began, kind == FINISHED)
            if count != self.handled + (kind != FINISHED):
                self.failure = RuntimeError(INTERRUPTED)
                raise _copy_of(self.failure)
            if kind == FINISHED:
                if self.epoch is not None:
                    self.epoch.finished = True
                if not self._persistent_workers:
                    began = time.perf_counter()
                    self.close(_FOREVER)
                    self.clock.known["closing"] += time.perf_counter() - began
                break
            try:
                number = self.numbers.pop(task, 0)
                # While a slow sample held things up, more than a window of tasks may have gone out.
                if len(self.numbers) < self.window or torch_internals.is_iterable(self):
                    self._try_put_index()
                if kind == ERROR:
                    raise value
                if kind == BATCH and self.lookahead is not None:
                    value = value()
                if kind == BATCH and self.options.device is not None and not self.options.uploads:
                    value = nested.to_device(value, self.options.device)
            except Exception:
                value = None  # The traceback holds this frame.
                self.record_result(count, number, worker, changes)
                raise
            self.batches_taken += kind == BATCH
            self.record_result(count, number, worker, changes)
            if kind == BATCH:
                return value
        raise StopIteration

    def record_result(
        self, count: int, number: int, worker: int, changes: worker_positions.WorkerPosition | None
    ) -> None:
        if self.epoch is not None:
            self.epoch.done(number, worker, changes)
        self.handled = count

    def close(self, seconds: float = _FOREVER) -> None:
        self._shutdown, self.check = True, None
        if (group := self.group) is None or group.is_inherited:
            return
        if (lookahead := self.lookahead) is not None:
            self.lookahead = None
            lookahead.close()
        with interrupts.never_dropped():
            group.close(seconds)

    def _shutdown_workers(self) -> None:
        self.close()

    def __del__(self) -> None:
        try:
            if not self._shutdown and not self._is_finalizing():
                self.close(_BRIEF_SECONDS)
        except KeyboardInterrupt:  # Python would print it here and carry on, so it comes again in a moment.
            threading.Timer(0.01, _thread.interrupt_main).start()


def _copy_of(error: BaseException) -> BaseException:
    """A copy without the traceback, whose frames would keep the iterator alive."""
    copy = type(error)(*error.args)
    vars(copy).update(vars(error))
    return copy
