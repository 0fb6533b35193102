"""Encodes tasks and decodes results for a C++ dataset, whose hosts have no Python."""

import os
from typing import Any

import torch
from torch.utils import data

from spawnloader import _native
from spawnloader._core import random_state
from spawnloader._core.messages import EpochSettings
from spawnloader._core.worker_positions import WorkerPosition


def _unwrap(dataset: Any) -> tuple[Any, list[Any]]:
    selections = []
    while type(dataset) is data.Subset:
        selections.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, selections


def _is_native_dataset(dataset: Any) -> bool:
    """False for a subclass, whose methods need Python."""
    return "_runs_without_python" in vars(type(dataset))


def needs_no_python(loader: Any) -> bool:
    if loader.worker_init_fn is not None or not _is_native_dataset(_unwrap(loader.dataset)[0]):
        return False
    return loader.collate_fn is (data.default_collate if loader.batch_sampler is not None else data.default_convert)


class CppProtocol:
    """It gives the batches that `__getitems__` and `default_collate` would."""

    crash_hint = ""
    snapshots: object = None
    server: Any = None

    def __init__(self, dataset: Any, batched: bool) -> None:
        self._dataset, self._selections = _unwrap(dataset)
        self._batched = batched
        self._generator = torch.Generator()
        self._count = 0
        self.kept: list[Any] = []

    def begin(self, worker: int, settings: EpochSettings, position: WorkerPosition) -> bytes:
        dataset = self._dataset
        library, argument, directory = map(os.fsencode, (dataset.library, dataset.argument, dataset._directory))
        return _native.encode_open_arguments(library, argument, directory, *settings.cache or ("", 0))

    def task(self, index: Any, settings: EpochSettings, seed: int | None) -> bytes:
        indices = index if self._batched else [index]
        for selection in self._selections:
            indices = [selection[each] for each in indices]
        if not (type(indices) is list and _native.encode_indices(indices) and min(indices, default=0) >= 0):
            indices = [self._dataset._position(each) for each in indices]
        self._count += 1
        if seed is None:
            return _native.encode_batch_request(indices, random_state.derive(settings.base_seed, self._count))
        return _native.encode_batch_request(indices, random_state.draw_seed(self._generator.manual_seed(seed)))

    def close(self) -> None:
        """Its workers ask the trainer for nothing."""

    def index_in(self, task: bytes) -> Any:
        indices = _native.decode_batch_request(task)
        return indices if self._batched else indices[0]

    def batch(self, structure: bytes, leaves: list[Any]) -> Any:
        fields, size = _native.decode_batch_fields(structure, leaves)
        if size != len(self._dataset):
            raise RuntimeError(f"{self._dataset} has {len(self._dataset)} samples here and {size} in a worker")
        return fields if self._batched else {name: each[0] for name, each in fields.items()}

    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException:
        return RuntimeError(
            f"Caught an error in DataLoader worker process {worker}: {_native.decode_failure(structure)}"
        )
