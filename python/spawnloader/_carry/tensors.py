"""Reduces a dataset's tensors to views of snapshots. Those that the user has shared stay shared."""

import pickle
import warnings
from collections.abc import Callable
from typing import Any

import torch

from spawnloader import _native, _torch
from spawnloader._carry.views import Coverage
from spawnloader._cuda import gpu
from spawnloader._cuda.snapshots import Snapshots
from spawnloader._pickling import Call, same, with_attributes

# A tensor this small gets memory of its own in the worker, so that it can be resized.
_SMALL = 4096


class Tensors:
    """For one pickle."""

    def __init__(self, for_each_worker: Callable[[Any], Any], kept: list[Any]) -> None:
        self._for_each_worker = for_each_worker
        self._on_devices = Snapshots(kept)
        self._storages: dict[int, tuple[torch.UntypedStorage, Call]] = {}
        self._coverage = Coverage()

    def reducer_for(self, kind: type) -> Callable[[Any], Any] | None:
        if kind is torch.Tensor:
            return self._reduce_tensor
        if issubclass(kind, torch.Tensor):
            return lambda tensor: tensor.__reduce_ex__(4)  # Not multiprocessing's way, which would share it.
        if kind is torch.UntypedStorage:
            return lambda storage: (same, (self._stand_in(storage),))
        if issubclass(kind, torch.TypedStorage):
            return lambda storage: (_torch.typed, (self._stand_in(_torch.untyped(storage)), storage.dtype))
        if issubclass(kind, _torch.BaseIterator) or issubclass(kind, torch.distributed.ProcessGroup):
            # A forked worker has these too and cannot use them. Frameworks keep them within a dataset's reach.
            return lambda _: (same, (None,))
        return None

    def _reduce_tensor(self, tensor: torch.Tensor) -> Any:
        if (ordinal := gpu.ordinal_of(tensor)) is not None:
            function, arguments = self._on_devices.reduce(tensor, ordinal)
            return with_attributes(function, arguments, vars(tensor))
        if not _torch.is_plain(tensor) or tensor.is_conj() or tensor.is_neg():
            if not (tensor.is_cpu or tensor.is_meta):
                return torch.Tensor.to, (tensor.detach().cpu(), tensor.device)
            return _torch.reduce_sparse(tensor) if tensor.is_sparse else tensor.__reduce_ex__(4)
        data, storage = tensor, tensor.untyped_storage()
        if not self._worth_sending(storage, tensor):
            data = tensor.detach().clone()
            storage = data.untyped_storage()
        view = (self._stand_in(storage), data.dtype, data.storage_offset(), tuple(data.shape), data.stride())
        return with_attributes(_tensor, (view, tensor.requires_grad), vars(tensor))

    def _worth_sending(self, storage: torch.UntypedStorage, view: torch.Tensor) -> bool:
        key = _torch.storage_identity(storage)
        covered = self._coverage.is_worth_sending(key, storage, storage.nbytes(), view.numel() * view.element_size())
        return covered or key in self._storages or storage.is_shared()

    def _stand_in(self, storage: torch.UntypedStorage) -> Call:
        key = _torch.storage_identity(storage)
        if key not in self._storages:
            if storage.device.type != "cpu":
                call = Call(_to_device, self._stand_in(storage.cpu()), storage.device)
            elif storage.is_shared():
                call = Call(*self._for_each_worker(storage))
            else:
                call = Call(_storage, pickle.PickleBuffer(_native.bytes_of(_torch.storage_bytes(storage))))
            self._storages[key] = storage, call
        return self._storages[key][1]


def _to_device(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    return _torch.storage_bytes(storage).to(device).untyped_storage()


def _storage(buffer: memoryview) -> torch.UntypedStorage:
    if not buffer.nbytes:
        return torch.UntypedStorage()
    if not buffer.readonly:
        data = torch.frombuffer(buffer, dtype=torch.uint8)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A write crashes the worker, and WorkerDied then says why.
            data = torch.frombuffer(buffer, dtype=torch.uint8)
    return (data.clone() if buffer.nbytes <= _SMALL else data).untyped_storage()


def _tensor(view: tuple[Any, ...], requires_grad: bool) -> torch.Tensor:
    tensor = _torch.tensor_over(*view)
    return tensor.requires_grad_() if requires_grad else tensor
