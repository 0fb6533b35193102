"""NativeDataset, and serving it from hosts that have no Python."""

import operator
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import data

from spawnloader import _native, _randomness, _torch
from spawnloader._bookmarks import Bookmark
from spawnloader._job import Plan


class _Sample(dict[str, torch.Tensor]):
    ragged: frozenset[str] = frozenset()


def _collate(samples: list[_Sample], *, collate_fn_map: Any = None) -> dict[str, Any]:
    columns = {name: [sample[name] for sample in samples] for name in samples[0]}
    return {name: each if name in samples[0].ragged else data.default_collate(each) for name, each in columns.items()}


_torch.collators[_Sample] = _collate


def _draw_seed(generator: torch.Generator | None = None) -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))


class NativeDataset(data.Dataset[dict[str, torch.Tensor]]):
    """A map-style dataset written in C++ (see docs/cpp.md). A sample is a dict of tensors.

    In a batch, a ragged field is a list of tensors. Unless the loader has a `collate_fn` or `worker_init_fn`, or the
    dataset is wrapped in something other than `Subset`, its workers load neither Python nor torch.

    Args:
        library: The path of the shared library. Without an extension it gets the system's.
        argument: The string that the dataset's constructor gets.

    Raises:
        OSError: If the library cannot be loaded, or the constructor throws.
    """

    __module__ = "spawnloader"

    def __init__(self, library: str | os.PathLike[str], argument: str | os.PathLike[str] = "") -> None:
        path = Path(library).absolute()
        extended = Path(f"{path}{'.dll' if sys.platform == 'win32' else '.so'}")
        self.library = str(extended if extended.is_file() and not path.is_file() else path)
        self.argument = os.fsdecode(argument)
        if "\0" in self.argument:
            raise ValueError("a dataset's argument cannot hold a null character")
        self._directory = os.getcwd()
        self._open()

    def _open(self) -> None:
        self._dataset = _native.OpenDataset(os.fsencode(self.library), os.fsencode(self.argument))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_dataset"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __repr__(self) -> str:
        return f"NativeDataset({self.library!r}, {self.argument!r})"

    def __len__(self) -> int:
        return len(self._dataset)

    def _position(self, index: Any) -> int:
        size, position = len(self._dataset), operator.index(index)
        if not -size <= position < size:
            raise IndexError(f"index {position} is out of range for a dataset of {size}")
        return position % size

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return self._samples([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if type(self).__getitem__ is not NativeDataset.__getitem__:
            return [self[index] for index in indices]
        return self._samples(indices)

    def _samples(self, indices: Sequence[int]) -> list[_Sample]:
        fields = self._dataset.make([self._position(index) for index in indices], _draw_seed())
        samples = [_Sample((name, each[row]) for name, each in fields.items()) for row in range(len(indices))]
        ragged = frozenset(name for name, each in fields.items() if isinstance(each, list))
        for sample in samples:
            sample.ragged = ragged
        return samples


def _unwrap(dataset: Any) -> tuple[Any, list[Any]]:
    selections = []
    while type(dataset) is data.Subset:
        selections.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, selections


def needs_no_python(loader: Any) -> bool:
    plain = loader.collate_fn is (data.default_collate if loader.batch_sampler is not None else data.default_convert)
    return plain and loader.worker_init_fn is None and type(_unwrap(loader.dataset)[0]) is NativeDataset


class NativeWork:
    """It gives the batches that `__getitems__` and `default_collate` would."""

    crash_hint = ""
    snapshots: object = None

    def __init__(self, dataset: Any, batched: bool) -> None:
        self._dataset, self._selections = _unwrap(dataset)
        self._batched = batched
        self._generator = torch.Generator()
        self._count = 0
        self.kept: list[Any] = []

    def begin(self, worker: int, plan: Plan, mark: Bookmark) -> bytes:
        dataset = self._dataset
        return _native.native_begin(*map(os.fsencode, (dataset.library, dataset.argument, dataset._directory)))

    def task(self, index: Any, plan: Plan, seed: int | None) -> bytes:
        indices = index if self._batched else [index]
        for selection in self._selections:
            indices = [selection[each] for each in indices]
        if not (type(indices) is list and _native.encode_indices(indices) and min(indices, default=0) >= 0):
            indices = [self._dataset._position(each) for each in indices]
        self._count += 1
        if seed is None:
            return _native.native_task(indices, _randomness.derive(plan.base_seed, self._count))
        return _native.native_task(indices, _draw_seed(self._generator.manual_seed(seed)))

    def index_in(self, task: bytes) -> Any:
        indices = _native.native_indices(task)
        return indices if self._batched else indices[0]

    def batch(self, structure: bytes, leaves: list[Any]) -> Any:
        fields, size = _native.native_batch(structure, leaves)
        if size != len(self._dataset):
            raise RuntimeError(f"{self._dataset} has {len(self._dataset)} samples here and {size} in a worker")
        return fields if self._batched else {name: each[0] for name, each in fields.items()}

    def error(self, structure: bytes, leaves: list[Any], worker: int) -> BaseException:
        return RuntimeError(
            f"Caught an error in DataLoader worker process {worker}: {_native.native_failure(structure)}"
        )
