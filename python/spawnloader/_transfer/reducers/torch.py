"""Reduces a dataset's tensors to views of snapshots. Those that the user has shared stay shared."""

import copyreg
from collections.abc import Callable
from typing import Any

import torch

from spawnloader import _native
from spawnloader._batch.tensors import reduce_tensor
from spawnloader._compat import torch_internals
from spawnloader._core.errors import TransferError
from spawnloader._core.pickling import Call, Reduction, same, with_attributes
from spawnloader._cuda.snapshots import Snapshots
from spawnloader._tensors import values
from spawnloader._transfer import context, registry, snapshots
from spawnloader._transfer.reducers import multiprocessing, tensor_parts, torch_weights

# A tensor this small gets memory of its own in the worker, so that it can be resized.
_SMALL = 4096
_LIGHT_DTYPES = frozenset(getattr(torch, each.name) for each in values.DTYPES)


class _Tensors:
    """Reduces the tensors of one pickle."""

    def __init__(self) -> None:
        self._on_devices = Snapshots(context.current().kept)
        self._storages: dict[int, tuple[torch.UntypedStorage, Call]] = {}
        self._spans = context.current().spans
        self.weights = torch_weights.Weights()

    def reduce(self, tensor: torch.Tensor) -> Any:
        context.current().needs_torch |= not _has_light_form(tensor)
        if stand_in := self.weights.reduce(tensor):
            return stand_in
        reduced = reduce_tensor(tensor, self)
        if tensor.requires_grad and tensor.is_leaf and tensor.grad is not None and len(reduced) == 2:
            reduced = torch_weights.with_gradient, (Reduction(*reduced), tensor.grad)
        is_ours = type(tensor) is torch.Tensor and len(reduced) == 2
        return with_attributes(reduced[0], reduced[1], vars(tensor)) if is_ours else reduced

    def reduce_storage(self, storage: Any) -> Any:
        context.current().needs_torch = True
        if type(storage) is torch.UntypedStorage:
            return same, (self._whole(storage),)
        return torch_internals.typed, (self._whole(torch_internals.untyped(storage)), storage.dtype)

    def reduce_cuda(self, tensor: torch.Tensor, ordinal: int) -> Any:
        # It is copied item by item, so one that repeats its items goes as the memory that it spans.
        length = snapshots.span_of(0, tensor.shape, tensor.stride(), 1)[1]
        if 0 < length < tensor.numel():
            return torch.as_strided, (tensor.as_strided((length,), (1,)), tuple(tensor.shape), tensor.stride())
        try:
            return self._on_devices.reduce(tensor, ordinal)
        except _native.CudaOutOfMemory as error:
            raise registry.MustTravel(str(error)) from None

    def reduce_cpu(self, tensor: torch.Tensor) -> Any:
        storage, size = tensor.untyped_storage(), tensor.element_size()
        source: Any
        if storage.is_shared():
            source, offset = self._whole(storage), tensor.storage_offset()
        elif tensor.numel():
            span = snapshots.span_of(tensor.data_ptr(), tensor.shape, [size * each for each in tensor.stride()], size)
            source, offset = self._add(storage, span, tensor), span[0]
        else:
            source, offset = None, 0
        view = (tensor.dtype, offset, tuple(tensor.shape), tensor.stride())
        return tensor_parts.rebuild, (source, view, tensor.is_conj(), tensor.is_neg())

    def _add(self, storage: torch.UntypedStorage, span: snapshots.Range, tensor: Any = None) -> Call:
        whole = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
        is_private = 0 < storage.nbytes() <= _SMALL and torch_internals.is_resizable(storage)
        is_private &= not context.current().shares_memory
        self._spans.add(whole if is_private else span, storage if tensor is None else tensor)
        return self._once(storage, lambda: Call(tensor_parts.Parts, whole, is_private))

    def _whole(self, storage: torch.UntypedStorage) -> Call:
        if storage.device.type != "cpu":
            return self._once(storage, lambda: Call(_to_device, self._whole(storage.cpu()), storage.device))
        if storage.is_shared():
            return self._once(storage, lambda: Call(same, Reduction(*multiprocessing.for_each_worker(storage))))
        if not storage.nbytes():
            return Call(torch.UntypedStorage)
        return Call(
            tensor_parts.Parts.whole, self._add(storage, (storage.data_ptr(), storage.data_ptr() + storage.nbytes()))
        )

    def _once(self, storage: torch.UntypedStorage, make: Callable[[], Call]) -> Call:
        key = torch_internals.storage_identity(storage)
        if key not in self._storages:
            self._storages[key] = storage, make()
        return self._storages[key][1]


def _has_light_form(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) is torch.Tensor and torch_internals.is_plain(tensor) and tensor.dtype in _LIGHT_DTYPES
    return is_plain and not (tensor.requires_grad or vars(tensor) or tensor.is_neg() or tensor.is_shared())


def _to_device(storage: torch.UntypedStorage, device: torch.device) -> torch.UntypedStorage:
    return torch_internals.storage_bytes(storage).to(device).untyped_storage()


def _tensors() -> _Tensors:
    return context.current().part(_Tensors)


def _reduce_model(model: torch.nn.Module) -> Any:
    _tensors().weights.add_model(model)
    if torch.nn.utils.parametrize.is_parametrized(model):  # It refuses to pickle, only because its class has no name.
        return vars(copyreg)["__newobj__"], (type(model),), torch.nn.Module.__getstate__(model)
    return NotImplemented


def _reduce_device(device: torch.device) -> Any:
    context.current().needs_torch |= str(device) != "cpu"
    return NotImplemented


def _reduce_generator(generator: torch.Generator) -> Any:
    if hasattr(generator, "__setstate__"):  # Older versions of torch cannot pickle one.
        return NotImplemented
    return type(generator), (generator.device,), generator.get_state(), None, None, _set_state


def _set_state(generator: torch.Generator, state: torch.Tensor) -> None:
    generator.set_state(state)


def _reduce_optimizer(optimizer: torch.optim.Optimizer) -> Any:
    _tensors().weights.add_optimizer(optimizer)
    return NotImplemented


def _reduce_process_group(group: Any) -> Any:
    if group is torch.distributed.group.WORLD:
        return type(None), ()  # Every function takes None for the default group, whose queries a worker can answer.
    raise registry.NotServed("it is a process group")


def _refuse_iterator(_iterator: Any) -> Any:
    raise TransferError("it is the iterator of a loader")


def _rule(kind: type) -> registry.Entry | None:
    entries = {
        torch.Tensor: registry.Entry(lambda tensor: _tensors().reduce(tensor), "shared"),
        (torch.UntypedStorage, torch.TypedStorage): registry.Entry(
            lambda storage: _tensors().reduce_storage(storage), "shared"
        ),
        torch.device: registry.Entry(_reduce_device),
        torch.Generator: registry.Entry(_reduce_generator),
        torch.nn.Module: registry.Entry(_reduce_model),
        torch.optim.Optimizer: registry.Entry(_reduce_optimizer),
        torch_internals.BaseIterator: registry.Entry(_refuse_iterator),
        torch.distributed.ProcessGroup: registry.Entry(_reduce_process_group),
    }
    return next((entry for base, entry in entries.items() if issubclass(kind, base)), None)


registry.register_rule(_rule, is_first=True)
