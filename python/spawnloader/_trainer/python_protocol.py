"""Encodes tasks and decodes results for a dataset that runs in Python hosts."""

import hashlib
import io
import marshal
import pickle
from typing import Any, Protocol

from spawnloader import _native, _pipelines
from spawnloader._batch import collate, decoder, exceptions
from spawnloader._compat import torch_internals
from spawnloader._core import task_encoding
from spawnloader._core.messages import Assignment, EpochSettings, UserObjects
from spawnloader._core.worker_positions import WorkerPosition
from spawnloader._trainer import launch
from spawnloader._transfer import snapshots
from spawnloader._transfer.call_server import Server
from spawnloader._transfer.index_pickler import IndexPickler
from spawnloader._transfer.payload import DatasetPayload


class WorkerProtocol(Protocol):
    crash_hint: str
    snapshots: object  # The shared copies of the dataset's arrays, which the loader's next iterator may reuse.
    kept: list[Any]  # What must outlive the workers.
    server: Server | None  # It answers workers, if they may need something that is in the trainer.

    def begin(self, worker: int, settings: EpochSettings, position: WorkerPosition) -> bytes: ...
    def task(self, index: Any, settings: EpochSettings, seed: int | None) -> bytes: ...
    def index_in(self, task: bytes) -> Any: ...
    def batch(self, structure: bytes, leaves: list[Any]) -> Any: ...
    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException: ...


class PythonProtocol:
    def __init__(self, objects: UserObjects, settings: EpochSettings, is_light: bool) -> None:
        objects = objects_to_send(objects, settings, is_light)
        self._payload = payload = DatasetPayload(objects, settings.num_workers, is_light)
        self._environment = launch.worker_environment()
        self._has_default_collation = (
            is_light
            and torch_internals.is_default_collation(objects.collate_fn, settings.batched)
            and collate.is_stock()
        )
        self.crash_hint = snapshots.READ_ONLY_HINT if payload.plan.manifest.read_only else ""
        self.snapshots: object = payload.reusable
        self.kept = payload.kept
        self.server: Server | None = None
        if payload.takes_requests:
            self.server = Server(payload.left, payload.plan.left, payload.sent, payload.requested)
            self.kept.append(self.server.pipe_ends)

    def begin(self, worker: int, settings: EpochSettings, position: WorkerPosition) -> bytes:
        side_table = self._payload.side_table(self.server and self.server.connect(worker))
        pickled = self._dumps(position) if position else b""
        return pickle.dumps(
            Assignment(
                *(worker, settings, self._environment, self._payload.location, side_table, pickled),
                takes_requests=self.server is not None,
                has_default_collation=self._has_default_collation,
            )
        )

    def _dumps(self, value: Any) -> bytes:
        file = io.BytesIO()
        IndexPickler(file, self._payload.sent).dump(value)
        return file.getvalue()

    def task(self, index: Any, settings: EpochSettings, seed: int | None) -> bytes:
        if settings.iterable:
            return _native.encode_indices(len(index) if settings.batched else 0) or b""
        task = _native.encode_indices(index) or task_encoding.pickled(self._dumps(index))
        return task_encoding.seeded(task, seed) if seed is not None and settings.seeds_batches else task

    def index_in(self, task: bytes) -> Any:
        return task_encoding.read(task)[0]

    def batch(self, structure: bytes, leaves: list[Any]) -> Any:
        return decoder.load(structure, leaves)

    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException:
        return exceptions.unpack(structure, leaves)


def objects_to_send(objects: UserObjects, settings: EpochSettings, is_light: bool) -> UserObjects:
    """A pipeline that is native from end to end goes as plain data, unless other code needs its classes."""
    is_simple = settings.batched and not (settings.iterable or settings.tracks_positions or objects.worker_init_fn)
    if (
        is_light
        and settings.native
        and is_simple
        and (standalone := _pipelines.standalone(objects.dataset, objects.collate_fn))
    ):
        return objects._replace(dataset=standalone)
    return objects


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
