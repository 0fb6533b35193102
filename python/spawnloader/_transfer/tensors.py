"""Reduces a dataset's tensors to views of snapshots. Those that the user has shared stay shared."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from spawnloader._batch.tensors import reduce_tensor
from spawnloader._compat import torch_internals
from spawnloader._core.pickling import Call, same, with_attributes
from spawnloader._cuda.snapshots import Snapshots
from spawnloader._transfer import snapshots

# A tensor this small gets memory of its own in the worker, so that it can be resized.
_SMALL = 4096


class Tensors:
    """For one pickle."""

    def __init__(self, for_each_worker: Callable[[Any], Any], spans: snapshots.Spans, kept: list[Any]) -> None:
        self._for_each_worker = for_each_worker
        self._on_devices = Snapshots(kept)
        self._storages: dict[int, tuple[torch.UntypedStorage, Call]] = {}
        self._spans = spans

    def reducer_for(self, kind: type) -> Callable[[Any], Any] | None:
        if issubclass(kind, torch.Tensor):
            return self._reduce
        if kind is torch.UntypedStorage:
            return lambda storage: (same, (self._whole(storage),))
        if issubclass(kind, torch.TypedStorage):
            return lambda storage: (
                torch_internals.typed,
                (self._whole(torch_internals.untyped(storage)), storage.dtype),
            )
        if issubclass(kind, torch_internals.BaseIterator) or issubclass(kind, torch.distributed.ProcessGroup):
            # A forked worker has these too and cannot use them. Frameworks keep them within a dataset's reach.
            return lambda _: (same, (None,))
        return None

    def _reduce(self, tensor: torch.Tensor) -> Any:
        reduced = reduce_tensor(tensor, self)
        is_ours = type(tensor) is torch.Tensor and len(reduced) == 2
        return with_attributes(reduced[0], reduced[1], vars(tensor)) if is_ours else reduced

    def reduce_cuda(self, tensor: torch.Tensor, ordinal: int) -> Any:
        # It is copied item by item, so one that repeats its items goes as the memory that it spans.
        length = snapshots.span_of(0, tensor.shape, tensor.stride(), 1)[1]
        if 0 < length < tensor.numel():
            return torch.as_strided, (tensor.as_strided((length,), (1,)), tuple(tensor.shape), tensor.stride())
        return self._on_devices.reduce(tensor, ordinal)

    def reduce_cpu(self, tensor: torch.Tensor) -> Any:
        storage, size = tensor.untyped_storage(), tensor.element_size()
        source: Any
        if storage.is_shared():
            source, offset = self._whole(storage), tensor.storage_offset()
        elif tensor.numel():
            span = snapshots.span_of(tensor.data_ptr(), tensor.shape, [size * each for each in tensor.stride()], size)
            source, offset = self._add(storage, span), span[0]
        else:
            source, offset = Call(torch.UntypedStorage), 0
        view = (tensor.dtype, offset, tuple(tensor.shape), tensor.stride())
        return _tensor, (source, view, tensor.is_conj(), tensor.is_neg())

    def _add(self, storage: torch.UntypedStorage, span: snapshots.Range) -> Call:
        whole = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
        is_private = 0 < storage.nbytes() <= _SMALL and torch_internals.is_resizable(storage)
        self._spans.add(whole if is_private else span, storage)
        return self._once(storage, lambda: Call(_Parts, whole, is_private))

    def _whole(self, storage: torch.UntypedStorage) -> Call:
        if storage.device.type != "cpu":
            return self._once(storage, lambda: Call(_to_device, self._whole(storage.cpu()), storage.device))
        if storage.is_shared():
            return self._once(storage, lambda: Call(*self._for_each_worker(storage)))
        if not storage.nbytes():
            return Call(torch.UntypedStorage)
        return Call(_Parts.whole, self._add(storage, (storage.data_ptr(), storage.data_ptr() + storage.nbytes())))

    def _once(self, storage: torch.UntypedStorage, make: Callable[[], Call]) -> Call:
        key = torch_internals.storage_identity(storage)
        if key not in self._storages:
            self._storages[key] = storage, make()
        return self._storages[key][1]


class _Parts:
    """In a worker: the parts of one of the trainer's storages that have been sent, each as a storage of its own."""

    def __init__(self, whole: snapshots.Range, is_private: bool) -> None:
        self._whole, self._is_private = whole, is_private
        self._storages: dict[int, torch.UntypedStorage] = {}

    def at(self, address: int, item_size: int) -> tuple[torch.UntypedStorage, int]:
        """The storage that holds this address of the trainer, and the number of items before it."""
        region, memory = snapshots.region_at(address)
        start, end = max(region, self._whole[0]), min(region + len(memory), self._whole[1])
        start += (address - start) % item_size  # A view of another dtype may have started the region.
        if start not in self._storages:
            data = _bytes_over(memory[start - region : end - region])
            self._storages[start] = (data.clone() if self._is_private else data).untyped_storage()
        return self._storages[start], (address - start) // item_size

    def whole(self) -> torch.UntypedStorage:
        return self.at(self._whole[0], 1)[0]


def _bytes_over(memory: memoryview) -> torch.Tensor:
    if not memory.readonly:
        return torch.frombuffer(memory, dtype=torch.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A write crashes the worker, and WorkerDied then says why.
        return torch.frombuffer(memory, dtype=torch.uint8)


def _to_device(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    return torch_internals.storage_bytes(storage).to(device).untyped_storage()


def _tensor(source: Any, view: tuple[Any, ...], is_conjugate: bool, is_negated: bool) -> torch.Tensor:
    dtype, offset, shape, strides = view
    if type(source) is _Parts:
        source, offset = source.at(offset, dtype.itemsize)
    tensor = torch_internals.tensor_over(source, dtype, offset, shape, strides)
    tensor = tensor.conj() if is_conjugate else tensor
    return torch_internals.negated_view(tensor) if is_negated else tensor
