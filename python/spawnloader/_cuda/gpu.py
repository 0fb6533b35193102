"""Everything that is asked of torch about CUDA."""

import functools
from typing import Any, NamedTuple

import torch

from spawnloader import _native


class Form(NamedTuple):
    """The layout of a tensor."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Form":
        return cls(tensor.dtype, tuple(tensor.shape), tensor.stride())


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, in a tensor whose items fill its memory without gaps, in any order of dimensions."""
    tensor = tensor.resolve_conj().resolve_neg()
    order = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return tensor if tensor.permute(order).is_contiguous() else tensor.contiguous()


def version_text(driver_version: int) -> str:
    return f"{driver_version // 1000}.{driver_version % 1000 // 10}"


def require() -> None:
    if torch.cuda.is_available():
        return
    if torch.version.hip is not None:
        raise RuntimeError(f"CUDA is not available: torch {torch.__version__} is built for ROCm, and finds no GPU")
    if torch.version.cuda is None:
        raise RuntimeError(f"CUDA is not available: torch {torch.__version__} is built without it")
    try:
        version, _ = _native.describe_driver()
    except _native.CudaError as error:
        raise RuntimeError(f"CUDA is not available: {error}") from None
    raise RuntimeError(
        f"CUDA is not available: torch is built for CUDA {torch.version.cuda}, and the NVIDIA driver is for "
        f"{version_text(version)}. Update the driver, or install a torch for its version"
    )


def current_ordinal() -> int:
    return torch.cuda.current_device()


def ordinal_of(tensor: torch.Tensor) -> int | None:
    """None unless it is an ordinary tensor on an NVIDIA GPU."""
    plain = tensor.is_cuda and tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
    return tensor.device.index if plain and torch.version.cuda is not None else None


def current_stream(ordinal: int) -> int:
    return int(torch.cuda.current_stream(ordinal).cuda_stream)


@functools.cache
def side_stream(ordinal: int) -> Any:
    """The torch stream for uploads, whose driver handle is its attribute `cuda_stream`.

    There is one for all iterators, because torch reuses freed memory only on the stream that allocated it.
    """
    return torch.cuda.Stream(ordinal)


def empty(form: Form, ordinal: int, stream: Any = None) -> torch.Tensor:
    """Allocates a tensor that is safe to write on the given stream, or on the current one."""
    # The device is entered before the stream. Otherwise leaving the stream would switch back to the previous device,
    # and create a context on it.
    with torch.cuda.device(ordinal), torch.cuda.stream(stream):
        return torch.empty_strided(form.shape, form.strides, dtype=form.dtype, device=torch.device("cuda", ordinal))


def release_cache(ordinal: int) -> None:
    """Gives the driver the memory that torch holds and does not use."""
    with torch.cuda.device(ordinal):
        torch.cuda.empty_cache()


def adopt(tensor: torch.Tensor) -> None:
    """Keeps torch from reusing the memory of a tensor from another stream while the current one may read it."""
    tensor.record_stream(torch.cuda.current_stream(tensor.device))


class _Memory:
    def __init__(self, owner: object, address: int, size: int) -> None:
        self.owner = owner
        self.__cuda_array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}


def bytes_at(owner: object, address: int, size: int, ordinal: int) -> torch.Tensor:
    """A tensor of bytes in memory that the owner keeps alive."""
    return torch.as_tensor(_Memory(owner, address, size), device=torch.device("cuda", ordinal))


def view(of: torch.Tensor, offset: int, form: Form) -> torch.Tensor:
    """Another tensor in the same storage, which starts this many items into it."""
    return torch.empty(0, dtype=form.dtype, device=of.device).set_(
        of.untyped_storage(), offset, form.shape, form.strides
    )
