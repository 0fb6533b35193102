"""The iterator of a loader with workers."""

import _thread
import sys
import threading
import warnings
from typing import Any

from torch.utils.data import IterableDataset

from spawnloader._compat import torch_internals
from spawnloader._core import nested, pools, worker_positions
from spawnloader._core.errors import WorkerDied
from spawnloader._core.messages import Job, Plan
from spawnloader._core.options import Options, saves_state
from spawnloader._cuda.upload import Upload
from spawnloader._native import BATCH, ERROR, FINISHED
from spawnloader._trainer import acquire
from spawnloader._trainer.cpp_protocol import NativeWork, needs_no_python
from spawnloader._trainer.epoch_sampler import Order
from spawnloader._trainer.history import Record
from spawnloader._trainer.lookahead import Ahead, Pinning
from spawnloader._trainer.proxy import WorkerProxy
from spawnloader._trainer.python_protocol import PythonWork, Work
from spawnloader._trainer.worker_group import Crew, Delivery, Schedule

# A dropped iterator waits only this long for its workers. That is enough for most to close their files, which a script
# may delete next.
_BRIEF_SECONDS = 0.1
_FOREVER = float("inf")


class Iterator(torch_internals.Members, torch_internals.StockIterator):  # type: ignore[misc]
    """Its members that start with an underscore are stock's."""

    crew: Crew | None = None
    ahead: Ahead | None = None
    _shutdown = True
    _is_finalizing = staticmethod(sys.is_finalizing)  # This module's globals are gone by then.

    def __init__(self, loader: Any, options: Options) -> None:
        sys.audit("spawnloader.iterate")
        self.options, self.record = options, Record.of(loader)
        self.saves = saves_state(loader)
        self.order = self.next_order(loader)
        self.set_up(loader, self.order.seed if self.order else None)
        self._prefetch_factor = loader.prefetch_factor
        self._in_order = getattr(loader, "in_order", True)
        if self._num_workers <= 0:
            raise AssertionError("num_workers must be greater than 0 for MultiProcessingDataLoaderIter")
        if self._prefetch_factor <= 0:
            raise AssertionError("prefetch_factor must be greater than 0 for MultiProcessingDataLoaderIter")
        self._worker_init_fn = self.sharding(loader.worker_init_fn)
        self.window = self._prefetch_factor * self._num_workers
        self.native = needs_no_python(loader)
        acquire.check(loader, options)
        demand = acquire.reserve(loader, options)  # Hosts can start while the dataset is pickled.
        work: Work = (
            NativeWork(self._dataset, self._auto_collation)
            if self.native
            else PythonWork(Job(self._dataset, self._collate_fn, self._worker_init_fn), self._num_workers)
        )
        self.ahead = self.look_ahead()
        self.start_sampler(loader, first_iter=True)
        marks = self.order.marks if self.order else [{} for _ in range(self._num_workers)]
        schedule = Schedule(
            self._prefetch_factor, bool(self._in_order), self.order.place().next_worker if self.order else 0
        )
        self.crew = Crew(work, demand, self.plan(), options, schedule, marks)
        self._shutdown = False
        self._workers = [WorkerProxy(self.crew, worker) for worker in range(self._num_workers)]
        self.record.iterators.add(self)
        self.record.snapshots = work.snapshots
        self.record.stats = self.crew.meter.read
        self.prefetch()

    def next_order(self, loader: Any) -> Order | None:
        return self.record.next_order(loader) if self.saves or self.options.seeding == "batch" else None

    def look_ahead(self) -> Ahead | None:
        if self.options.uploads:
            return Ahead(Upload(self.options.device, pools.pool(uploads=True)))
        return Ahead(Pinning(self._pin_memory_device, self.window)) if self._pin_memory else None

    def plan(self) -> Plan:
        iterable, seeds_batches = isinstance(self._dataset, IterableDataset), self.options.seeding == "batch"
        restarts_need_state = self.options.max_restarts > 0 and worker_positions.is_stateful(self._dataset)
        return Plan(
            *(self._num_workers, self._base_seed, iterable, self._auto_collation, self._drop_last, self._shared_seed),
            seeds_batches=seeds_batches,
            bookmarks=(self.saves or restarts_need_state) and not self.native,
            marks_randomness=self.saves and not (iterable or seeds_batches),
            reseeds=self.order is not None and self._persistent_workers and self.record.epochs > 1,
        )

    def start_sampler(self, loader: Any, first_iter: bool) -> None:
        self.handled = -1  # Stays so if what follows is interrupted.
        self.numbers: dict[int, int] = {}  # For each task in flight, its batch's number.
        self.restart_sampler(loader, first_iter, self.order.seed if self.order else None)

    def prefetch(self) -> None:
        assert self.crew
        for _ in range(self.window):
            self._try_put_index()
        self.failure: BaseException | None = None
        self.handled = self.crew.native.delivered

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        assert self.crew
        if not self.crew.is_open:
            self.close(0)
            Iterator.__init__(self, loader, self.options)
            return
        self.order = self.next_order(loader)
        self.start_sampler(loader, first_iter)
        self.crew.restart(self.plan())
        if self.ahead is not None:
            self.ahead.clear()
        self.prefetch()

    def _try_put_index(self) -> None:
        assert self.crew
        if self.order is None:
            try:
                index = self._next_index()
            except StopIteration:
                return
            self.crew.submit(index)
        elif step := self.order.next():
            number, index, seed = step
            if (task := self.crew.submit(index, seed)) is not None:
                self.numbers[task] = number

    def __next__(self) -> Any:
        if torch_internals.is_profiling():
            return super().__next__()
        batch = self._next_data()
        self._num_yielded += 1
        if self._IterableDataset_len_called is not None and self._num_yielded > self._IterableDataset_len_called:
            warnings.warn(
                f"Length of IterableDataset {self._dataset} was reported to be {self._IterableDataset_len_called}"
                f"(when accessing len(dataloader)), but {self._num_yielded} samples have been fetched. Each worker has "
                "its own copy of the dataset: use get_worker_info() to give each a share.",
                stacklevel=2,
            )
        return batch

    def take(self, may_wait: bool) -> Delivery | None:
        assert self.crew
        return self.crew.take(self._timeout if may_wait else None, self._try_put_index)

    def _next_data(self) -> Any:
        if self.failure is not None:
            raise _copy_of(self.failure)
        while not self._shutdown:
            try:
                delivery = self.take(True) if self.ahead is None else self.ahead.next(self.take)
            except WorkerDied as death:
                self.failure = _copy_of(death)
                self.close(0)
                raise
            assert delivery
            kind, count, worker, task, value, changes = delivery
            del delivery
            if count != self.handled + (kind != FINISHED):
                self.failure = RuntimeError("an interruption made this iterator lose a batch: iterate the loader again")
                raise _copy_of(self.failure)
            if kind == FINISHED:
                if self.order is not None:
                    self.order.finished = True
                if not self._persistent_workers:
                    self.close(_FOREVER)
                break
            try:
                number = self.numbers.pop(task, 0)
                # While a slow sample held things up, more than a window of tasks may have gone out.
                if len(self.numbers) < self.window or isinstance(self._dataset, IterableDataset):
                    self._try_put_index()
                if kind == ERROR:
                    raise value
                if kind == BATCH and self.ahead is not None:
                    value = value()
                if kind == BATCH and self.options.device is not None and not self.options.uploads:
                    value = nested.to_device(value, self.options.device)
            except Exception:
                value = None  # The traceback holds this frame.
                self.account(count, number, worker, changes)
                raise
            self.account(count, number, worker, changes)
            if kind == BATCH:
                return value
        raise StopIteration

    def account(self, count: int, number: int, worker: int, changes: worker_positions.Bookmark | None) -> None:
        if self.order is not None:
            self.order.done(number, worker, changes)
        self.handled = count

    def close(self, seconds: float = _FOREVER) -> None:
        self._shutdown = True
        if (crew := self.crew) is None or crew.native.inherited:
            return
        if (ahead := self.ahead) is not None:
            self.ahead = None
            ahead.close()
        crew.close(seconds)

    def _shutdown_workers(self) -> None:
        self.close()

    def __del__(self) -> None:
        try:
            if not self._shutdown and not self._is_finalizing():
                self.close(_BRIEF_SECONDS)
        except KeyboardInterrupt:  # Python would print it here and carry on, so it comes again in a moment.
            threading.Timer(0.01, _thread.interrupt_main).start()


def _copy_of(error: BaseException) -> BaseException:
    """Without the traceback, whose frames would keep the iterator alive."""
    copy = type(error)(*error.args)
    vars(copy).update(vars(error))
    return copy
