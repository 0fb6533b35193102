"""Runs the package's CUDA code on the driver double. A tensor on a device is a meta tensor with memory on the side."""

import contextlib
import ctypes
import os
import types

import torch

from spawnloader import _native
from spawnloader._core import pools
from spawnloader._cuda import gpu, routes

_driver = None
_allocated = []
_streams = {}  # The current one of each device. By process too, because a module's data travels to workers.


def driver():
    global _driver
    _driver = _driver or ctypes.CDLL(os.environ["SPAWNLOADER_CUDA_DRIVER"])
    return _driver


def _call(ordinal, name, *arguments):
    routes.device(ordinal)
    context = ctypes.c_void_p()
    assert (
        driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == driver().cuCtxPushCurrent_v2(context) == 0
    )
    result = getattr(driver(), name)(*arguments)
    assert driver().cuCtxPopCurrent_v2(ctypes.byref(context)) == driver().cuDevicePrimaryCtxRelease_v2(ordinal) == 0
    if result:
        raise torch.OutOfMemoryError(f"{name} failed with {result}")


def _place(tensor):
    return getattr(tensor.untyped_storage(), "place", None) if tensor.is_meta else None


def over(owner, address, size, form, ordinal):
    tensor = torch.empty_strided(form.shape, form.strides, dtype=form.dtype, device="meta")
    tensor.untyped_storage().place = ordinal, address, owner
    return tensor


def empty(form, ordinal, stream=None):
    """Freed only after the test, because the double's cuMemFree runs every stream, which would hide a missing wait."""
    address, size = ctypes.c_uint64(), form.dtype.itemsize * torch.Size(form.shape).numel()
    _call(ordinal, "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
    _allocated.append((ordinal, address.value))
    return over(None, address.value, size, form, ordinal)


def free_everything():
    while _allocated:
        ordinal, address = _allocated.pop()
        _call(ordinal, "cuMemFree_v2", ctypes.c_uint64(address))


def ordinal_of(tensor):
    return place[0] if (place := _place(tensor)) else None


def address_of(tensor):
    return _place(tensor)[1]


def current_stream(ordinal):
    return _streams.get((os.getpid(), ordinal), 0)


def new_stream(ordinal):
    handle = ctypes.c_void_p()
    _call(ordinal, "cuStreamCreate", ctypes.byref(handle), 1)
    return types.SimpleNamespace(cuda_stream=handle.value, ordinal=ordinal)


def _copy(ordinal, target, source, size):
    routes.device(ordinal).copy(target, source, size, current_stream(ordinal))


def to_host(tensor):
    result = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
    _copy(ordinal_of(tensor), result.data_ptr(), address_of(tensor), tensor.nbytes)
    return result


def to_device(tensor, ordinal):
    tensor = gpu.dense(tensor)
    result = empty(gpu.Form.of(tensor), ordinal)
    _copy(ordinal, address_of(result), tensor.data_ptr(), tensor.nbytes)
    routes.device(ordinal).synchronize(current_stream(ordinal))  # As torch does.
    return result


def require():
    _native.describe_driver()


def current_ordinal():
    return 0


def adopt(tensor):
    assert _place(tensor)


def install(replace=setattr):
    for name in [
        "over",
        "empty",
        "ordinal_of",
        "address_of",
        "current_stream",
        "new_stream",
        "to_host",
        "to_device",
        "require",
        "current_ordinal",
        "adopt",
    ]:
        replace(gpu, name, globals()[name])


class Machine:
    """What cuda_checks needs of a machine."""

    ordinal = 1

    def stall(self):
        """The double's streams are always stalled."""

    def copy(self, tensor):
        result = empty(gpu.Form.of(tensor), self.ordinal)
        _copy(self.ordinal, address_of(result), address_of(tensor), tensor.nbytes)
        return result

    @contextlib.contextmanager
    def side_stream(self):
        _streams[os.getpid(), self.ordinal] = new_stream(self.ordinal).cuda_stream
        try:
            yield
        finally:
            del _streams[os.getpid(), self.ordinal]

    def has_context(self):
        return driver().double_calls(b"cuDevicePrimaryCtxRetain") > 0


if pools.is_host and "SPAWNLOADER_CUDA_DRIVER" in os.environ:
    install()
    # The package takes a host that has used CUDA out of service, and asks torch whether it has.
    torch.cuda.is_initialized = Machine().has_context
