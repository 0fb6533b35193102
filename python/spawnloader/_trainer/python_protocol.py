"""Encodes tasks and decodes results for a dataset that runs in Python hosts."""

import hashlib
import marshal
import pickle
from typing import Any, Protocol

from spawnloader import _native
from spawnloader._batch import decoder, exceptions
from spawnloader._core import task_encoding
from spawnloader._core.messages import Assignment, EpochSettings, UserObjects
from spawnloader._core.worker_positions import WorkerPosition
from spawnloader._trainer import launch
from spawnloader._transfer.payload import DatasetPayload


class WorkerProtocol(Protocol):
    crash_hint: str
    snapshots: object  # The shared copies of the dataset's arrays, which the loader's next iterator may reuse.
    kept: list[Any]  # What must outlive the workers.

    def begin(self, worker: int, settings: EpochSettings, position: WorkerPosition) -> bytes: ...
    def task(self, index: Any, settings: EpochSettings, seed: int | None) -> bytes: ...
    def index_in(self, task: bytes) -> Any: ...
    def batch(self, structure: bytes, leaves: list[Any]) -> Any: ...
    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException: ...


class PythonProtocol:
    def __init__(self, objects: UserObjects, workers: int) -> None:
        self._payload = DatasetPayload(objects, workers)
        self._environment = launch.worker_environment()
        self.crash_hint = self._payload.crash_hint
        self.snapshots: object = self._payload.snapshots
        self.kept = self._payload.kept

    def begin(self, worker: int, settings: EpochSettings, position: WorkerPosition) -> bytes:
        payload = self._payload
        pickled = payload.dumps_plain(position) if position else b""
        return pickle.dumps(
            Assignment(worker, settings, self._environment, payload.location, payload.side_table(), pickled)
        )

    def task(self, index: Any, settings: EpochSettings, seed: int | None) -> bytes:
        if settings.iterable:
            return _native.encode_indices(len(index) if settings.batched else 0) or b""
        task = _native.encode_indices(index) or task_encoding.pickled(self._payload.dumps_plain(index))
        return task_encoding.seeded(task, seed) if seed is not None and settings.seeds_batches else task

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
    identity = (code.co_code, code.co_names, code.co_filename, code.co_firstlineno) if code else None
    return hashlib.sha256(marshal.dumps((name, identity), 2)).hexdigest()
