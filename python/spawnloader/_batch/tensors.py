"""Takes any tensor apart into plain ones, for a batch, a dataset or an index. None goes by torch's shared memory."""

from typing import Any, Protocol

import torch

from spawnloader._compat import torch_internals
from spawnloader._cuda import gpu

# DLPack carries these dtypes. The others cross as integers of the same size.
PORTABLE = frozenset(
    [
        *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128),
        *([torch.bool] if torch_internals.DLPACK_HAS_BOOLEANS else []),
    ]
)
INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_SPARSE = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc)


class Transport(Protocol):
    """Moves the bytes of plain strided tensors. Each method returns a reduction, as `__reduce__` does."""

    def reduce_cpu(self, tensor: torch.Tensor, /) -> Any: ...

    def reduce_cuda(self, tensor: torch.Tensor, ordinal: int, /) -> Any: ...


def reduce_tensor(tensor: torch.Tensor, transport: Transport) -> Any:
    """The pickler calls this again for each tensor inside the reduction that it returns."""
    if type(tensor) is not torch.Tensor:
        return torch_internals.reduce_subclass(tensor)
    if tensor.requires_grad:
        return torch.Tensor.requires_grad_, (tensor.detach(),)
    if torch_internals.is_plain(tensor):
        return transport.reduce_cpu(tensor)
    if (ordinal := gpu.ordinal_of(tensor)) is not None:
        return transport.reduce_cuda(tensor, ordinal)
    if not (tensor.is_cpu or tensor.is_meta):
        return torch.Tensor.to, (tensor.cpu(), tensor.device)
    return torch_internals.reduce_sparse(tensor) if tensor.layout in _SPARSE else tensor.__reduce_ex__(4)
