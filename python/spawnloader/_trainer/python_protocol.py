"""What a crew is sent and what it sends back, for a dataset that runs in Python hosts."""

import hashlib
import marshal
import pickle
from typing import Any, Protocol

from spawnloader import _native
from spawnloader._batch import decoder, exceptions
from spawnloader._core import task_encoding
from spawnloader._core.messages import Assignment, Job, Plan
from spawnloader._core.worker_positions import Bookmark
from spawnloader._trainer import launch
from spawnloader._transfer.parcel import Parcel


class Work(Protocol):
    crash_hint: str
    snapshots: object  # Worth keeping for the loader's next iterator.
    kept: list[Any]  # What must outlive the workers.

    def begin(self, worker: int, plan: Plan, mark: Bookmark) -> bytes: ...
    def task(self, index: Any, plan: Plan, seed: int | None) -> bytes: ...
    def index_in(self, task: bytes) -> Any: ...
    def batch(self, structure: bytes, leaves: list[Any]) -> Any: ...
    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException: ...


class PythonWork:
    def __init__(self, job: Job, workers: int) -> None:
        self._parcel = Parcel(job, workers)
        self._environment = launch.worker_environment()
        self.crash_hint = self._parcel.crash_hint
        self.snapshots: object = self._parcel.snapshots
        self.kept = self._parcel.kept

    def begin(self, worker: int, plan: Plan, mark: Bookmark) -> bytes:
        parcel = self._parcel
        bookmark = parcel.dumps_plain(mark) if mark else b""
        return pickle.dumps(Assignment(worker, plan, self._environment, parcel.address, parcel.side_table(), bookmark))

    def task(self, index: Any, plan: Plan, seed: int | None) -> bytes:
        if plan.iterable:
            return _native.encode_indices(len(index) if plan.batched else 0) or b""
        task = _native.encode_indices(index) or task_encoding.pickled(self._parcel.dumps_plain(index))
        return task_encoding.seeded(task, seed) if seed is not None and plan.seeds_batches else task

    def index_in(self, task: bytes) -> Any:
        return task_encoding.read(task)[0]

    def batch(self, structure: bytes, leaves: list[Any]) -> Any:
        return decoder.load(structure, leaves)

    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException:
        return exceptions.unpack(structure, leaves)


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
