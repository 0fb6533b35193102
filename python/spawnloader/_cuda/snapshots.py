"""Makes one copy on the device of a dataset's CUDA tensors, for all its workers."""

import bisect
import contextlib
import weakref
from typing import Any, NamedTuple

import torch

from spawnloader import _native
from spawnloader._core.pickling import Call
from spawnloader._cuda import gpu, routes

# Each block costs a descriptor or a handle, so tensors share blocks. This limits the spare room in a new block.
_LARGEST_SHARED_BLOCK = 128 << 20
_opened: "weakref.WeakValueDictionary[str, _native.DeviceBlock]" = weakref.WeakValueDictionary()


class _Span(NamedTuple):
    """A range of a storage's bytes that has been copied."""

    start: int
    end: int
    copy: Call  # It unpickles as a tensor of those bytes.
    source: torch.Tensor  # It is kept so that no other storage gets this one's address.


class Snapshots:
    """Copies the CUDA tensors of one pickle. It adds its blocks to `kept`, which must outlive the workers."""

    def __init__(self, kept: list[Any]) -> None:
        self._kept = kept
        self._routes: dict[int, str] = {}
        self._room: dict[int, tuple[_native.DeviceBlock, int]] = {}
        self._spans: dict[tuple[int, int], list[_Span]] = {}  # By device and the storage's address, and sorted.
        self._copies = 0

    def reduce(self, tensor: torch.Tensor, ordinal: int) -> tuple[Any, ...]:
        tensor = tensor.resolve_conj().resolve_neg()
        form, item = gpu.Form.of(tensor), tensor.element_size()
        if not tensor.numel():
            return gpu.empty, (form, ordinal)
        start = int(tensor.storage_offset()) * item
        end = start + item * (1 + sum((size - 1) * step for size, step in zip(form.shape, form.strides, strict=True)))
        spans = self._spans.setdefault((ordinal, tensor.data_ptr() - start), [])
        place = bisect.bisect_left(spans, end, key=lambda span: span.start)
        if place == 0 or spans[place - 1].end <= start:
            spans.insert(place, span := self._copy(tensor, ordinal, start, end))
        elif not (span := spans[place - 1]).start <= start < end <= span.end:
            # It overlaps another view in part. Copying each of many such views would repeat most of their bytes.
            spans[:] = [span := self._copy(tensor, ordinal, 0, tensor.untyped_storage().nbytes())]
        # A copy starts at an aligned byte, so that a view of any dtype starts a whole number of items into it.
        return gpu.view, (span.copy, (start - span.start + span.start % routes.ALIGNMENT) // item, form)

    def _copy(self, tensor: torch.Tensor, ordinal: int, start: int, end: int) -> _Span:
        first = start - start % routes.ALIGNMENT
        size = end - first
        data = gpu.view(tensor, first, gpu.Form(torch.uint8, (size,), (1,)))
        if ordinal not in self._routes:
            self._routes[ordinal] = routes.choose(ordinal)
        if self._routes[ordinal] == "staging":
            return _Span(start, end, Call(_from_host, data.cpu(), ordinal), tensor)
        block, offset = self._room.get(ordinal, (None, 0))
        if block is None or offset + size > block.size:
            block, offset = self._new_block(ordinal, routes.room_for(size)), 0
            self._kept.append(block)
        self._room[ordinal] = block, offset + routes.room_for(size)
        self._copies += 1
        stream = gpu.current_stream(ordinal)
        routes.device(ordinal).copy(block.address + offset, data.data_ptr(), size, stream)
        routes.device(ordinal).synchronize(stream)
        return _Span(start, end, Call(_in_block, block.ipc_name, offset, size, ordinal), tensor)

    def _new_block(self, ordinal: int, size: int) -> _native.DeviceBlock:
        """Returns a block with room for half as many tensors of this size as have been copied, or at least for one."""
        if (count := min(self._copies // 2, _LARGEST_SHARED_BLOCK // size)) > 1:
            with contextlib.suppress(_native.CudaOutOfMemory):
                return routes.new_block(ordinal, self._routes[ordinal], count * size)
        try:
            return routes.new_block_from_cache(ordinal, self._routes[ordinal], size)
        except _native.CudaOutOfMemory:
            raise _native.CudaOutOfMemory(
                f"there is no room on cuda:{ordinal} for the workers' copy of a tensor in the dataset ({size} bytes). "
                "Keep the dataset's tensors on the CPU, or use num_workers=0"
            ) from None


def _from_host(data: torch.Tensor, ordinal: int) -> torch.Tensor:
    return data.to(torch.device("cuda", ordinal))


def _in_block(ipc_name: str, offset: int, size: int, ordinal: int) -> torch.Tensor:
    if (block := _opened.get(ipc_name)) is None:
        block = _opened[ipc_name] = _native.DeviceBlock.open(routes.device(ordinal), ipc_name)
    return gpu.bytes_at(block, block.address + offset, size, ordinal)
