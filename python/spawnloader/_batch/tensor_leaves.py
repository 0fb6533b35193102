"""Turns the tensors and storages of a batch into leaves. Only a worker that has imported torch loads this."""

from collections.abc import Callable
from typing import Any

import torch

from spawnloader._batch.leaves import Leaves
from spawnloader._batch.tensors import INTEGERS, PORTABLE, reduce_tensor
from spawnloader._compat import torch_internals


class TensorLeaves:
    def __init__(self, leaves: Leaves) -> None:
        self._leaves = leaves
        self.reduce_cuda = leaves.reduce_cuda_tensor

    def reducer_for(self, kind: type, has_own_reducer: bool) -> Callable[[Any], Any] | None:
        if kind is torch.nn.Parameter:  # Without its attributes, as under stock.
            return lambda parameter: (kind, (parameter.detach(), parameter.requires_grad))
        if kind is torch.Tensor or (issubclass(kind, torch.Tensor) and not has_own_reducer):
            return self._reduce
        if kind is torch.UntypedStorage:
            return lambda storage: (torch.Tensor.untyped_storage, (torch_internals.storage_bytes(storage.cpu()),))
        if issubclass(kind, torch.TypedStorage):
            return lambda storage: (torch_internals.typed, (torch_internals.untyped(storage), storage.dtype))
        return None

    def _reduce(self, tensor: torch.Tensor) -> Any:
        if tensor.requires_grad and not tensor.is_leaf and type(tensor) is torch.Tensor:
            raise RuntimeError(
                "a batch holds a non-leaf tensor that requires_grad, and autograd does not cross processes: "
                "call detach() on it, or make it under torch.no_grad()"
            )
        return reduce_tensor(tensor, self)

    def reduce_cpu(self, tensor: torch.Tensor) -> Any:
        if tensor.is_conj() or tensor.is_neg():  # DLPack would drop these flags.
            tensor = tensor.resolve_conj().resolve_neg()
        if tensor.dtype in PORTABLE:
            return self._leaves.reduce_tensor(tensor)
        return torch_internals.reinterpret, (tensor.view(INTEGERS[tensor.element_size()]), tensor.dtype)
