"""Reduces every kind of tensor in a worker's result to plain leaves, so that none goes by torch's shared memory."""

from collections.abc import Callable
from typing import Any

import torch

from spawnloader._batch.leaves import Leaves
from spawnloader._compat import torch_internals
from spawnloader._cuda import gpu

# DLPack carries these. The others cross as integers of their size.
PORTABLE = frozenset(
    [
        *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128),
        *([torch.bool] if torch.__version__ >= "2.2" else []),
    ]
)
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_SPARSE = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc)


def reducer_for(kind: type, has_own_reducer: bool) -> Callable[[Leaves, Any], Any] | None:
    if kind is torch.Tensor:
        return _reduce_tensor
    if kind is torch.nn.Parameter:
        return _reduce_parameter
    if issubclass(kind, torch.Tensor):
        return None if has_own_reducer else lambda _, tensor: torch_internals.reduce_subclass(tensor)
    if kind is torch.UntypedStorage:
        return _reduce_storage
    if issubclass(kind, torch.TypedStorage):
        return lambda _, storage: (torch_internals.typed, (torch_internals.untyped(storage), storage.dtype))
    return None


def _reduce_tensor(leaves: Leaves, tensor: torch.Tensor) -> Any:
    if tensor.requires_grad:
        if not tensor.is_leaf:
            raise RuntimeError(
                "a batch holds a non-leaf tensor that requires_grad, and autograd does not cross processes: "
                "call detach() on it, or make it under torch.no_grad()"
            )
        return torch.Tensor.requires_grad_, (tensor.detach(),)
    if not torch_internals.is_plain(tensor):
        if (ordinal := gpu.ordinal_of(tensor)) is not None:
            return leaves.reduce_cuda_tensor(tensor, ordinal)
        if not (tensor.is_cpu or tensor.is_meta):
            return torch.Tensor.to, (tensor.cpu(), tensor.device)
        return torch_internals.reduce_sparse(tensor) if tensor.layout in _SPARSE else tensor.__reduce_ex__(4)
    if tensor.is_conj() or tensor.is_neg():  # DLPack would drop the bit.
        tensor = tensor.resolve_conj().resolve_neg()
    if tensor.dtype in PORTABLE:
        return leaves.reduce_tensor(tensor)
    return torch_internals.reinterpret, (tensor.view(_INTEGERS[tensor.element_size()]), tensor.dtype)


def _reduce_parameter(_leaves: Leaves, parameter: torch.nn.Parameter) -> Any:
    return torch.nn.Parameter, (parameter.detach(), parameter.requires_grad)


def _reduce_storage(_leaves: Leaves, storage: torch.UntypedStorage) -> Any:
    return torch.Tensor.untyped_storage, (torch_internals.storage_bytes(storage.cpu()),)
