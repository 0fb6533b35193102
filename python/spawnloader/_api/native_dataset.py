"""`NativeDataset`: a dataset written in C++ and loaded from a shared library."""

import operator
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import data

from spawnloader import _native
from spawnloader._compat import torch_internals
from spawnloader._core import random_state


class _NativeSample(dict[str, torch.Tensor]):
    __module__ = "spawnloader"
    ragged: frozenset[str] = frozenset()


def _collate(samples: list[_NativeSample], *, collate_fn_map: Any = None) -> dict[str, Any]:
    columns = {name: [sample[name] for sample in samples] for name in samples[0]}
    return {name: each if name in samples[0].ragged else data.default_collate(each) for name, each in columns.items()}


torch_internals.collators[_NativeSample] = _collate


class NativeDataset(data.Dataset[dict[str, torch.Tensor]]):
    """A map-style dataset written in C++ (see docs/cpp.md). A sample is a dict of tensors.

    In a batch, a ragged field is a list of tensors. Unless the loader has a `collate_fn` or `worker_init_fn`, or the
    dataset is wrapped in something other than `Subset`, its workers load neither Python nor torch.

    Args:
        library: The path of the shared library. Without an extension it gets the system's.
        argument: The string that the dataset's constructor gets.

    Raises:
        OSError: If the library cannot be loaded, or the constructor throws.

    Examples:
        >>> loader = DataLoader(NativeDataset("build/squares"), batch_size=64, num_workers=8)
    """

    __module__ = "spawnloader"
    _runs_without_python = True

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

    def _samples(self, indices: Sequence[int]) -> list[_NativeSample]:
        fields = self._dataset.make([self._position(index) for index in indices], random_state.draw_seed())
        samples = [_NativeSample((name, each[row]) for name, each in fields.items()) for row in range(len(indices))]
        ragged = frozenset(name for name, each in fields.items() if isinstance(each, list))
        for sample in samples:
            sample.ragged = ragged
        return samples
