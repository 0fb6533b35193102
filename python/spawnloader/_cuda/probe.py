"""The other process of the round trip that tries a route. It imports no torch, so that it starts quickly."""

import ctypes
import sys

from spawnloader import _native

SIZE = 1 << 16
EXIT_OUT_OF_MEMORY = 75


def answer(ordinal: str, ipc_name: str) -> None:
    """Reverses the bytes of the trainer's block."""
    try:
        device = _native.Device(int(ordinal))
        block = _native.DeviceBlock.open(device, ipc_name)
        write(device, block, read(device, block)[::-1])
    except (_native.CudaError, OSError, MemoryError) as error:
        # No exception may escape, because a frozen program without a console would show it in a dialog.
        if sys.stderr is not None:
            print(ascii(str(error))[1:-1], file=sys.stderr)
        sys.exit(EXIT_OUT_OF_MEMORY if isinstance(error, _native.CudaOutOfMemory | MemoryError) else 1)


def write(device: _native.Device, block: _native.DeviceBlock, data: bytes) -> None:
    device.copy(block.address, _native.address_of(data), len(data), 0)
    device.synchronize(0)


def read(device: _native.Device, block: _native.DeviceBlock) -> bytes:
    data = ctypes.create_string_buffer(SIZE)
    device.copy(ctypes.addressof(data), block.address, SIZE, 0)
    device.synchronize(0)
    return data.raw
