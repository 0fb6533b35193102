"""Carries the CUDA tensors of a worker's batches to the trainer, through device blocks that the trainer owns.

A worker's first batches go through host memory, and it says how much room they needed. From then on each task comes
with a block. The worker copies its tensors there and waits for its stream; the trainer copies them into torch's memory,
and leases the block again after that copy's event.
"""

import collections
import contextlib
import pickle
import weakref
from typing import Any

import torch

from spawnloader import _native
from spawnloader._cuda import arrivals, gpu, routes

NOTE = b"C"  # This starts the note in which a worker asks for larger device blocks.
_by_ipc_name: "weakref.WeakValueDictionary[str, _native.DeviceBlock]" = weakref.WeakValueDictionary()


class Sender:
    """Copies a batch's CUDA tensors into the task's device blocks, in a worker."""

    def __init__(self, session: _native.Session) -> None:
        self._session = session
        self._blocks: dict[str, _native.DeviceBlock] = {}
        self._used: dict[int, int] = {}
        self._short = False
        self._copying: dict[tuple[int, int], list[torch.Tensor]] = {}  # By device and stream.

    def reduce(self, tensor: torch.Tensor, ordinal: int, ipc_name: str | None) -> tuple[Any, ...]:
        tensor = gpu.dense(tensor)
        offset = self._used.get(ordinal, 0)
        self._used[ordinal] = offset + routes.room_for(tensor.nbytes)
        if ipc_name is not None and ipc_name not in self._blocks:
            self._blocks[ipc_name] = _native.DeviceBlock.open(routes.device(ordinal), ipc_name)
        if ipc_name is None or self._used[ordinal] > self._blocks[ipc_name].size:
            self._short = True
            return _from_host, (tensor.cpu().detach(), ordinal)
        stream = gpu.current_stream(ordinal)
        self._copying.setdefault((ordinal, stream), []).append(tensor)
        routes.device(ordinal).copy(self._blocks[ipc_name].address + offset, tensor.data_ptr(), tensor.nbytes, stream)
        return _from_block, (ipc_name, offset, tuple(gpu.Form.of(tensor)), ordinal)

    def finish(self) -> None:
        used, copying, short = self._used, self._copying, self._short
        self._used, self._copying, self._short = {}, {}, False
        for ordinal, stream in copying:
            routes.device(ordinal).synchronize(stream)
        if short:
            self._session.note(NOTE + pickle.dumps(used))


def _from_host(data: torch.Tensor, ordinal: int) -> torch.Tensor:
    return arrivals.note(data.to(torch.device("cuda", ordinal)))


def _from_block(ipc_name: str, offset: int, form: tuple[Any, ...], ordinal: int) -> torch.Tensor:
    block, tensor = _by_ipc_name[ipc_name], gpu.empty(gpu.Form(*form), ordinal)
    if not 0 <= offset <= block.size - tensor.nbytes:
        raise RuntimeError("a worker sent a CUDA tensor that lies outside its block")
    routes.device(ordinal).copy(tensor.data_ptr(), block.address + offset, tensor.nbytes, gpu.current_stream(ordinal))
    return arrivals.note(tensor)


class _Pool:
    """The blocks on one device. None is freed before its workers have gone, since they keep each one open."""

    def __init__(self, ordinal: int, most_waiting: int) -> None:
        self.route = routes.choose(ordinal)
        self.size = 0
        self.blocks: list[_native.DeviceBlock] = []
        self.returned: collections.deque[tuple[_native.DeviceBlock, _native.Event]] = collections.deque()
        self._ordinal = ordinal
        self._most_waiting = most_waiting

    def take(self) -> _native.DeviceBlock:
        while self.returned and (len(self.returned) >= self._most_waiting or self.returned[0][1].has_passed()):
            block, read = self.returned.popleft()
            read.wait()
            if block.size >= self.size:
                return block
        block = routes.new_block(self._ordinal, self.route, self.size)
        self.blocks.append(block)
        _by_ipc_name[block.ipc_name] = block
        return block


class Receiver:
    """Leases device blocks to the tasks of one worker group, in the trainer."""

    def __init__(self, group: _native.WorkerGroup, window: int) -> None:
        self._group, self._window = group, window
        self._pools: dict[int, _Pool] = {}
        self._leases: dict[int, dict[int, _native.DeviceBlock]] = {}
        self._stale: list[int] = []

    @property
    def route(self) -> str | None:
        return next((pool.route for pool in self._pools.values()), None)

    def handle_note(self, note: bytes) -> None:
        for ordinal, size in pickle.loads(note[len(NOTE) :]).items():
            if ordinal not in self._pools:
                self._pools[ordinal] = _Pool(ordinal, self._window)
            pool = self._pools[ordinal]
            if size > pool.size:  # Growing by half means that batches of rising size need few new blocks.
                pool.size = max(size, pool.size * 3 // 2)

    def take_blocks(self) -> dict[int, _native.DeviceBlock]:
        while self._stale and self._stale[0] < self._group.oldest_unanswered():
            self.release(self._stale.pop(0))
        blocks = {}
        for ordinal, pool in self._pools.items():
            with contextlib.suppress(_native.CudaError, MemoryError):  # That batch then goes through host memory.
                blocks[ordinal] = pool.take()
        return blocks

    def lease(self, task: int | None, blocks: dict[int, _native.DeviceBlock]) -> None:
        """Records the blocks as the task's. If `task` is None, no worker took it, and the blocks become free."""
        if task is None:
            self._give_back(blocks)
        else:
            self._leases[task] = blocks

    def release(self, task: int) -> None:
        """Call when the task's result has been unpickled, on the same stream."""
        self._give_back(self._leases.pop(task, {}))

    def _give_back(self, blocks: dict[int, _native.DeviceBlock]) -> None:
        for ordinal, block in blocks.items():
            read = _native.Event(routes.device(ordinal), gpu.current_stream(ordinal))
            self._pools[ordinal].returned.append((block, read))

    def begin_epoch(self) -> None:
        """Gives up the open tasks. Their blocks stay leased for now, because workers may still write to them."""
        self._stale = sorted(self._leases)

    def close(self) -> list[_native.DeviceBlock]:
        """Returns the blocks, once this process has stopped reading them."""
        for pool in self._pools.values():
            for _, read in pool.returned:
                read.wait()
        return [block for pool in self._pools.values() for block in pool.blocks]
