"""Stands in for torch's CUDA runtime, on top of the driver double. No function of spawnloader is replaced.

A tensor on a device is a meta tensor whose storage knows a device address. The Python of `torch.cuda` (`device`,
`stream`, `current_stream`) is torch's own, and the native functions under it follow c10: setting a device creates its
context, streams come from a pool of 32, and freed memory is cached for the stream that allocated it.
"""

import collections
import contextlib
import ctypes
import os
import weakref

import torch

from spawnloader import _native
from spawnloader._core import pools

_POOLED_STREAMS = 32
_NON_BLOCKING = 1
_Place = collections.namedtuple("_Place", "ordinal address owner")


class _Runtime:
    """The state that c10 keeps for one process."""

    def __init__(self):
        self.driver = ctypes.CDLL(os.environ["SPAWNLOADER_CUDA_DRIVER"])
        self.device = 0
        self.contexts = set()
        self.devices = {}
        self.current_streams = collections.Counter()
        self.pooled_streams = collections.defaultdict(collections.deque)
        self.cached = []  # Each is (ordinal, stream, size), the address, and the events that must pass before reuse.
        self.reserved = 0

    def on(self, ordinal):
        self.contexts.add(ordinal)
        if ordinal not in self.devices:
            self.devices[ordinal] = _native.Device(ordinal)
        return self.devices[ordinal]

    def call(self, ordinal, name, *arguments):
        self.on(ordinal)
        context, cuda = ctypes.c_void_p(), self.driver
        assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == cuda.cuCtxPushCurrent_v2(context) == 0
        result = getattr(cuda, name)(*arguments)
        assert cuda.cuCtxPopCurrent_v2(ctypes.byref(context)) == cuda.cuDevicePrimaryCtxRelease_v2(ordinal) == 0
        if result:
            raise torch.OutOfMemoryError(f"{name} failed with {result}")

    def allocate(self, key):
        for entry in list(self.cached):
            if entry[0] == key and all(event.has_passed() for event in entry[2]):
                self.cached.remove(entry)
                return entry[1]
        address = ctypes.c_uint64()
        self.call(key[0], "cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(key[2]))
        self.reserved += key[2]
        return address.value

    def free(self, key, address, other_streams):
        self.cached.append((key, address, [_native.Event(self.on(key[0]), stream) for stream in other_streams]))


def _runtime():
    # It is kept on the extension, because this module's own data travels to workers.
    if not hasattr(_native, "torch_double"):
        _native.torch_double = _Runtime()
    return _native.torch_double


def driver():
    return _runtime().driver


def forget_contexts():
    _runtime().contexts.clear()
    _runtime().device = 0


def _ordinal(device):
    index = device if device is None or type(device) is int else torch.device(device).index
    return _runtime().device if index is None else index


def _is_cuda(device):
    return type(device) is int or (isinstance(device, str | torch.device) and torch.device(device).type == "cuda")


def _get_device():
    return _runtime().device


def _maybe_exchange_device(ordinal):
    previous, _runtime().device = _runtime().device, ordinal
    return previous


def _exchange_device(ordinal):
    if ordinal != _runtime().device:
        _runtime().on(ordinal)
    return _maybe_exchange_device(ordinal)


def _get_current_stream(ordinal):
    return _runtime().current_streams[ordinal], ordinal, 1


def _set_stream(stream_id, device_index, device_type):
    _exchange_device(device_index)
    _runtime().current_streams[device_index] = stream_id


def _has_context(ordinal):
    return ordinal in _runtime().contexts


def _is_initialized():
    return driver().double_calls(b"cuDevicePrimaryCtxRetain") > 0


def _is_available():
    return True


def _synchronize():
    _runtime().call(_get_device(), "cuCtxSynchronize")


def _empty_cache():
    runtime = _runtime()
    while runtime.cached:
        (ordinal, _, size), address, _ = runtime.cached.pop()
        runtime.call(ordinal, "cuCtxSynchronize")
        runtime.call(ordinal, "cuMemFree_v2", ctypes.c_uint64(address))
        runtime.reserved -= size


def _memory_reserved(_device=None):
    return _runtime().reserved


class _Stream:
    def __init__(self, device=None, *, stream_id=None, device_index=None, device_type=1):
        if stream_id is None:
            device_index = _ordinal(device)
            pool = _runtime().pooled_streams[device_index]
            if len(pool) < _POOLED_STREAMS:
                handle = ctypes.c_void_p()
                _runtime().call(device_index, "cuStreamCreate", ctypes.byref(handle), _NON_BLOCKING)
                pool.append(handle.value)
            else:
                pool.rotate(-1)
            stream_id = pool[-1]
        self.cuda_stream = self.stream_id = stream_id
        self.device, self.device_index, self.device_type = torch.device("cuda", device_index), device_index, device_type


class _Allocation:
    def __init__(self, ordinal, size):
        self.other_streams = set()
        key = ordinal, _get_current_stream(ordinal)[0], size
        self.address = _runtime().allocate(key) if size else 0
        if size:
            weakref.finalize(self, _runtime().free, key, self.address, self.other_streams).atexit = False


def _base(tensor):
    return super(torch.Tensor, tensor)


def _place(tensor):
    is_dense_meta = tensor.is_meta and tensor.layout is torch.strided
    return getattr(tensor.untyped_storage(), "place", None) if is_dense_meta else None


def _create(function, device, *arguments, **options):
    create = getattr(torch._C._VariableFunctions, function)
    if not _is_cuda(device):
        return create(*arguments, device=device, **options)
    tensor = create(*arguments, device="meta", **options)
    memory = _Allocation(_ordinal(device), tensor.untyped_storage().nbytes())
    tensor.untyped_storage().place = _Place(_ordinal(device), memory.address, memory)
    return tensor


def _empty(*arguments, device=None, **options):
    return _create("empty", device, *arguments, **options)


def _empty_strided(*arguments, device=None, **options):
    return _create("empty_strided", device, *arguments, **options)


def _as_tensor(data, dtype=None, device=None):
    if (interface := getattr(data, "__cuda_array_interface__", None)) is None:
        return torch._C._VariableFunctions.as_tensor(data, dtype=dtype, device=device)
    assert (interface["typestr"], interface["data"][1]) == ("|u1", False)  # torch refuses read-only memory.
    tensor = torch.empty(interface["shape"], dtype=torch.uint8, device="meta")
    tensor.untyped_storage().place = _Place(_ordinal(device), interface["data"][0], data)
    return tensor


def _copy(source, device, ordinal, wait):
    """Copies the memory that the tensor spans, on the current stream, and keeps its strides."""
    target = torch.empty_strided(source.shape, source.stride(), dtype=source.dtype, device=device)
    stream = _get_current_stream(ordinal)[0]
    _runtime().on(ordinal).copy(target.data_ptr(), source.data_ptr(), target.untyped_storage().nbytes(), stream)
    if wait:
        _runtime().on(ordinal).synchronize(stream)
    return target


def _cpu(tensor):
    return _copy(tensor, "cpu", place.ordinal, True).clone() if (place := _place(tensor)) else _base(tensor).cpu()


def _to(tensor, *arguments, **options):
    if not (arguments and _is_cuda(arguments[0])):
        return _base(tensor).to(*arguments, **options)
    device = torch.device("cuda", _ordinal(arguments[0]))
    if _place(tensor):
        return tensor if tensor.device == device else tensor.cpu().to(device)
    return _copy(tensor, device, device.index, not options.get("non_blocking"))


def _clone(tensor, **options):
    place = _place(tensor)
    return _copy(tensor, tensor.device, place.ordinal, False) if place else _base(tensor).clone(**options)


def _contiguous(tensor, **options):
    return tensor.cpu().contiguous().to(tensor.device) if _place(tensor) else _base(tensor).contiguous(**options)


def _data_ptr(tensor):
    place = _place(tensor)
    return place.address + tensor.storage_offset() * tensor.element_size() if place else _base(tensor).data_ptr()


def _record_stream(tensor, stream):
    assert stream.device == tensor.device
    if isinstance(owner := _place(tensor).owner, _Allocation):  # torch ignores memory that it does not own.
        owner.other_streams.add(stream.cuda_stream)


def _is_pinned(tensor):
    return bool(driver().double_is_registered(ctypes.c_uint64(tensor.data_ptr())))


def _device_of(tensor):
    return torch.device("cuda", place.ordinal) if (place := _place(tensor)) else _base(tensor).device


def _is_on_cuda(tensor):
    return _place(tensor) is not None


def install(replace=setattr):
    native = {
        "_cuda_getDevice": _get_device,
        "_cuda_getCurrentStream": _get_current_stream,
        "_cuda_setStream": _set_stream,
        "_cuda_hasPrimaryContext": _has_context,
        "_cuda_synchronize": _synchronize,
        "_cuda_emptyCache": _empty_cache,
    }
    in_cuda = {
        "_exchange_device": _exchange_device,
        "_maybe_exchange_device": _maybe_exchange_device,
        "_lazy_init": _native.describe_driver,
        "is_available": _is_available,
        "is_initialized": _is_initialized,
        "memory_reserved": _memory_reserved,
        "Stream": _Stream,
    }
    methods = {
        "clone": _clone,
        "contiguous": _contiguous,
        "cpu": _cpu,
        "data_ptr": _data_ptr,
        "device": property(_device_of),
        "is_cuda": property(_is_on_cuda),
        "is_pinned": _is_pinned,
        "record_stream": _record_stream,
        "to": _to,
    }
    for owner, replacements in [
        (torch, {"as_tensor": _as_tensor, "empty": _empty, "empty_strided": _empty_strided}),
        (torch._C, native),
        (torch.cuda, in_cuda),
        (torch.cuda.memory, {"is_initialized": _is_initialized}),
        (torch.version, {"cuda": "12.4"}),
        (torch.Tensor, methods),
    ]:
        for name, value in replacements.items():
            replace(owner, name, value)


class Machine:
    """What cuda_checks needs of a machine."""

    ordinal = 1

    def stall(self):
        """The double's streams are always stalled."""

    @contextlib.contextmanager
    def memory_taken_by_torch(self):
        """Leaves all free device memory in torch's cache."""
        torch.empty(32 << 20, dtype=torch.uint8, device=self.ordinal)
        driver().double_limit_memory(ctypes.c_int64(0))
        try:
            yield
        finally:
            driver().double_limit_memory(ctypes.c_int64(-1))


if pools.is_host and "SPAWNLOADER_CUDA_DRIVER" in os.environ:
    install()
