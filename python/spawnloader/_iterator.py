"""The iterator of a loader with workers."""

import contextlib
import multiprocessing.context
import pickle
import sys
import warnings
import weakref
from typing import Any

import torch

from spawnloader import _exceptions, _launch, _results, _runtime, _torch
from spawnloader._errors import WorkerDied
from spawnloader._job import Job, Plan
from spawnloader._options import Options
from spawnloader._proxy import WorkerProxy
from spawnloader._runtime import BATCH, ERROR, FINISHED
from spawnloader._shift import Shift, tag_of

# A dropped iterator waits only this long for its workers. That is enough for most to close their files, which a script
# may delete next.
_BRIEF_SECONDS = 0.1
_FOREVER = float("inf")

# For each loader, its iterators, and the snapshots of its arrays that its next iterator may reuse.
_iterators: "weakref.WeakKeyDictionary[Any, weakref.WeakSet[Iterator]]" = weakref.WeakKeyDictionary()
_snapshots: "weakref.WeakKeyDictionary[Any, object]" = weakref.WeakKeyDictionary()


def can_serve(loader: Any) -> bool:
    """A custom context may start threads or anything else, and a frozen program has no interpreter to start."""
    context = loader.multiprocessing_context
    standard = context is None or type(context).__module__ == multiprocessing.context.__name__
    return standard and not getattr(sys, "frozen", False)


def warm_up(loader: Any, options: Options) -> None:
    # In a host, loaders are constructed by scripts that run there only for their definitions.
    if type(loader.num_workers) is int and loader.num_workers > 0 and can_serve(loader) and not _runtime.is_host:
        with contextlib.suppress(OSError, MemoryError):  # Iterating will try again, and report it.
            demand = _launch.demand(tag_of(loader.worker_init_fn), options.reuse_workers)
            _runtime.pool().reserve(demand, loader.num_workers)


def close_iterators(loader: Any) -> None:
    for iterator in list(_iterators.pop(loader, ())):
        iterator.close(_FOREVER)
    _snapshots.pop(loader, None)
    _torch.new_iterator_next_time(loader)


class Iterator(_torch.Iterator):
    """Its members that start with an underscore are stock's."""

    shift: Shift | None = None
    _shutdown = True

    def __init__(self, loader: Any, options: Options) -> None:
        sys.audit("spawnloader.iterate")
        super().__init__(loader)
        self.options = options
        self._prefetch_factor = loader.prefetch_factor
        self._in_order = getattr(loader, "in_order", True)
        if self._num_workers <= 0:
            raise AssertionError("num_workers must be greater than 0 for MultiProcessingDataLoaderIter")
        if self._prefetch_factor <= 0:
            raise AssertionError("prefetch_factor must be greater than 0 for MultiProcessingDataLoaderIter")
        self._worker_init_fn = self.sharding(loader.worker_init_fn)

        job = Job(self._dataset, self._collate_fn, self._worker_init_fn)
        plan = Plan(
            self._num_workers, self._base_seed, self.iterable, self._auto_collation, self._drop_last, self._shared_seed
        )
        self.shift = Shift(job, plan, options, self._prefetch_factor, bool(self._in_order))
        self.failure: BaseException | None = None
        self._shutdown = False
        self._workers = [WorkerProxy(self.shift, worker) for worker in range(self._num_workers)]
        with contextlib.suppress(TypeError):  # fastai's stand-in for a loader need not be weakly referable.
            _iterators.setdefault(loader, weakref.WeakSet()).add(self)
            _snapshots[loader] = self.shift.parcel and self.shift.parcel.snapshots
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        assert self.shift
        if not (first_iter or self.shift.is_open):
            self.close(0)
            Iterator.__init__(self, loader, self.options)
            return
        self.handled = -1  # Stays so if the lines below are interrupted.
        self.restart_sampler(loader, first_iter)
        if not first_iter:
            self.shift.crew.restart(pickle.dumps(self._shared_seed))
        for _ in range(self._prefetch_factor * self._num_workers):
            self._try_put_index()
        self.failure = None
        self.handled = self.shift.crew.delivered

    def _try_put_index(self) -> None:
        try:
            index = self._next_index()
        except StopIteration:
            return
        assert self.shift
        self.shift.submit(index)

    def __next__(self) -> Any:
        if _torch.is_profiling():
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

    def _next_data(self) -> Any:
        if self.failure is not None:
            raise _copy_of(self.failure)
        while not self._shutdown:
            assert self.shift
            try:
                kind, body, count = self.shift.wait(self._timeout)
            except WorkerDied as death:
                self.failure = _copy_of(death)
                self.close(0)
                raise
            if count != self.handled + (kind != FINISHED):
                self.failure = RuntimeError("an interruption made this iterator lose a batch: iterate the loader again")
                raise _copy_of(self.failure)
            if kind == FINISHED:
                if not self._persistent_workers:
                    self.close(_FOREVER)
                break
            try:
                self._try_put_index()
                if kind == BATCH:
                    batch = _results.load(body[1], body[2])
                    if self._pin_memory:
                        batch = _torch.pin(batch, self._pin_memory_device)
            except Exception:
                self.handled = count
                raise
            self.handled = count
            if kind == BATCH:
                return batch
            if kind == ERROR:
                raise _exceptions.unpack(body[1], body[2])
        raise StopIteration

    def close(self, seconds: float) -> None:
        self._shutdown = True
        if self.shift is not None:
            self.shift.close(seconds)

    def _shutdown_workers(self) -> None:
        self.close(_FOREVER)

    def __del__(self) -> None:
        if not self._shutdown and not sys.is_finalizing():
            self.close(_BRIEF_SECONDS)


def _copy_of(error: BaseException) -> BaseException:
    """Without the traceback, whose frames would keep the iterator alive."""
    copy = type(error)(*error.args)
    vars(copy).update(vars(error))
    return copy


def context_for(context: Any) -> Any:
    """Hosts serve every standard start method alike, so a script may ask for one that this system lacks."""
    lacking = context in ("fork", "forkserver") and context not in torch.multiprocessing.get_all_start_methods()
    return "spawn" if lacking else context
