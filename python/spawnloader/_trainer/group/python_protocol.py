"""Encodes tasks and decodes results for a dataset that runs in Python hosts."""

import functools
import io
import os
import pickle
from typing import Any, Protocol

from spawnloader import _native, _pipelines
from spawnloader._batch import collate, decoder, exceptions
from spawnloader._compat import torch_internals
from spawnloader._core import task_encoding
from spawnloader._core.messages import Assignment, EpochSettings, UserObjects
from spawnloader._core.worker_positions import WorkerPosition
from spawnloader._trainer.hosts import launch
from spawnloader._transfer import snapshots
from spawnloader._transfer.remote.call_server import Server
from spawnloader._transfer.remote.requests import RequestServer
from spawnloader._transfer.send.index_pickler import IndexPickler, dumps_with_keys
from spawnloader._transfer.send.payload import DatasetPayload
from spawnloader._transfer.send.supplier import Supplier


class WorkerProtocol(Protocol):
    crash_hint: str
    snapshots: object  # The shared copies of the dataset's arrays, which the loader's next iterator may reuse.
    kept: list[Any]  # What must outlive the workers.
    server: Server | None  # It runs workers' calls, if any object stays in the trainer.

    def begin(self, worker: int, settings: EpochSettings, position: WorkerPosition) -> bytes: ...
    def task(self, index: Any, settings: EpochSettings, seed: int | None) -> bytes: ...
    def index_in(self, task: bytes) -> Any: ...
    def batch(self, structure: bytes, leaves: list[Any]) -> Any: ...
    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException: ...
    def close(self) -> None: ...


class PythonProtocol:
    def __init__(self, objects: UserObjects, settings: EpochSettings, is_light: bool, needed_torch: str = "") -> None:
        objects = objects_to_send(objects, settings, is_light)
        self.payload = payload = DatasetPayload(
            objects,
            settings.num_workers,
            is_light,
            needed_torch=needed_torch,
            prepare=_pipelines.prepare_for_light_tensors if settings.native else None,
        )
        self._environment = launch.worker_environment()
        self._has_default_collation = (
            is_light
            and torch_internals.is_default_collation(objects.collate_fn, settings.batched)
            and collate.is_stock()
        )
        self.crash_hint = snapshots.READ_ONLY_HINT if payload.plan.manifest.read_only else ""
        self.snapshots: object = payload.reusable
        self.kept = payload.context.kept
        self.supplier = Supplier(payload, settings.num_workers)
        self._requests = RequestServer(self.supplier.answer)
        self.kept.append(self._requests.pipe_ends)
        self.server: Server | None = None
        if payload.left:
            self.server = Server(payload.left, payload.plan.left, functools.partial(dumps_with_keys, payload.code.sent))
            self.kept.append(self.server.pipe_ends)

    def begin(self, worker: int, settings: EpochSettings, position: WorkerPosition) -> bytes:
        requester, *pipes = self._requests.connect()
        side_table = self.payload.side_table([*pipes, *([self.server.connect(worker)] if self.server else ())])
        pickled = self._dumps(position) if position else b""
        return pickle.dumps(
            Assignment(
                *(worker, settings, self._environment, self.payload.location, side_table, pickled),
                trainer=os.getpid(),
                requester=requester,
                has_served_calls=self.server is not None,
                has_default_collation=self._has_default_collation,
            )
        )

    def close(self) -> None:
        self._requests.close()

    def _dumps(self, value: Any) -> bytes:
        file = io.BytesIO()
        IndexPickler(file, self.payload.code.sent).dump(value)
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
