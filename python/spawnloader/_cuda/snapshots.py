"""Makes one copy on the device of a dataset's CUDA tensors, for all its workers."""

import weakref
from typing import Any

import torch

from spawnloader import _native
from spawnloader._cuda import gpu, routes
from spawnloader._cuda.batches import through_host

_opened: "weakref.WeakValueDictionary[str, _native.DeviceBlock]" = weakref.WeakValueDictionary()


class Snapshots:
    """Copies the CUDA tensors of one pickle. It adds its blocks to `kept`, which must outlive the workers."""

    def __init__(self, kept: list[Any]) -> None:
        self._kept = kept
        self._room: dict[int, tuple[_native.DeviceBlock, int]] = {}

    def reduce(self, tensor: torch.Tensor, ordinal: int) -> tuple[Any, ...]:
        data = gpu.dense(tensor)
        route = routes.choose(ordinal)
        if route == "staging" or not data.nbytes:
            return through_host(data, ordinal)
        block, offset = self._room.get(ordinal, (None, 0))
        if block is None or offset + data.nbytes > block.size:
            block, offset = routes.new_block(ordinal, route, data.nbytes), 0
            self._kept.append(block)
        self._room[ordinal] = block, offset + routes.room_for(data.nbytes)
        stream = gpu.current_stream(ordinal)
        routes.device(ordinal).copy(block.address + offset, gpu.address_of(data), data.nbytes, stream)
        routes.device(ordinal).synchronize(stream)
        return _in_block, (block.ipc_name, offset, data.nbytes, gpu.Form.of(data), ordinal)


def _in_block(ipc_name: str, offset: int, size: int, form: gpu.Form, ordinal: int) -> torch.Tensor:
    if (block := _opened.get(ipc_name)) is None:
        block = _opened[ipc_name] = _native.DeviceBlock.open(routes.device(ordinal), ipc_name)
    return gpu.over(block, block.address + offset, size, form, ordinal)
