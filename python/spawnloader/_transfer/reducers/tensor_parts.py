"""Makes a dataset's tensors again over the snapshots of their memory, as torch's or as light ones."""

import warnings
from typing import Any

import numpy as np

from spawnloader._tensors import tensor, values
from spawnloader._transfer import snapshots


class Parts:
    """The parts of one of the trainer's storages that have been sent, each as a storage of its own."""

    def __init__(self, whole: snapshots.Range, is_private: bool) -> None:
        self._whole, self._is_private = whole, is_private
        self._storages: dict[Any, Any] = {}

    def _memory_at(self, address: int, item_size: int) -> tuple[int, memoryview]:
        region, memory = snapshots.region_at(address)
        start, end = max(region, self._whole[0]), min(region + len(memory), self._whole[1])
        start += (address - start) % item_size  # A view of another dtype may have started the region.
        return start, memory[start - region : end - region]

    def at(self, address: int, item_size: int) -> tuple[Any, int]:
        """The storage that holds this address of the trainer, and the number of items before it."""
        start, memory = self._memory_at(address, item_size)
        if start not in self._storages:
            data = _bytes_over(memory)
            self._storages[start] = (data.clone() if self._is_private else data).untyped_storage()
        return self._storages[start], (address - start) // item_size

    def light_at(self, address: int, dtype: Any) -> tuple[tensor.Tensor, int]:
        """A light tensor of all items of that storage, and the number of bytes before the address."""
        start, memory = self._memory_at(address, dtype.itemsize)
        if (start, dtype) not in self._storages:
            items = np.frombuffer(memory, dtype, len(memory) // dtype.itemsize)
            self._storages[start, dtype] = tensor.wrap(tensor.restride(items, items.shape, items.strides))
        return self._storages[start, dtype], address - start

    def whole(self) -> Any:
        return self.at(self._whole[0], 1)[0]


def _bytes_over(memory: memoryview) -> Any:
    import torch

    if not memory.readonly:
        return torch.frombuffer(memory, dtype=torch.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A write crashes the worker, and WorkerDied then says why.
        return torch.frombuffer(memory, dtype=torch.uint8)


def rebuild(source: Any, view: tuple[Any, ...], is_conjugate: bool, is_negated: bool) -> Any:
    """The source is a `Parts`, a storage, or None for an empty tensor."""
    dtype, offset, shape, strides = view
    if type(dtype) is values.DType:
        steps = tuple(each * dtype.itemsize for each in strides)
        if source is None:
            return tensor.wrap(tensor.allocate(shape, dtype._numpy, steps))
        whole, offset = source.light_at(offset, dtype._numpy)
        return tensor.wrap(np.ndarray(shape, dtype._numpy, whole._array, offset, steps), whole)
    import torch

    from spawnloader._compat import torch_internals

    if type(source) is Parts:
        source, offset = source.at(offset, dtype.itemsize)
    made = torch_internals.tensor_over(
        torch.UntypedStorage() if source is None else source, dtype, offset, shape, strides
    )
    made = made.conj() if is_conjugate else made
    return torch_internals.negated_view(made) if is_negated else made
