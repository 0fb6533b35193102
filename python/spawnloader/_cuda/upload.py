"""Uploads batches ahead of their use, on a side stream, straight from the blocks that workers wrote."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from spawnloader import _native
from spawnloader._compat import torch_internals
from spawnloader._core import nested
from spawnloader._cuda import gpu, routes


class Upload:
    depth = 3  # One being used, one ready and one on its way. More would only take device memory.

    def __init__(self, device: torch.device, pool: _native.HostPool) -> None:
        self._ordinal = gpu.current_ordinal() if device.index is None else device.index
        self._device = routes.device(self._ordinal)
        self._pool = pool
        self._stream = gpu.side_stream(self._ordinal)
        self._uploader = _native.Uploader(self._device, self._stream.cuda_stream)
        # A block goes back to the pool only when its copy's event has passed.
        self._in_progress: collections.deque[tuple[_native.Event, list[torch.Tensor]]] = collections.deque()

    def start(self, batch: Any) -> Callable[[], Any]:
        while self._in_progress and (len(self._in_progress) > 2 * self.depth or self._in_progress[0][0].has_passed()):
            self._in_progress[0][0].wait()
            self._in_progress.popleft()
        sources: list[torch.Tensor] = []
        uploaded: dict[int, tuple[Any, torch.Tensor]] = {}

        def begin(leaf: Any) -> Any:
            if (
                type(leaf) is torch.Tensor
                and torch_internals.is_plain(leaf)
                and not leaf.requires_grad
                and id(leaf) not in uploaded
            ):
                sources.append(gpu.dense(leaf))
                uploaded[id(leaf)] = leaf, self._copy(sources[-1])
            return leaf

        try:
            nested.replace(batch, begin)
            arrived = _native.Event(self._device, self._stream.cuda_stream)
            arrived.has_passed()  # The Windows driver holds commands back until something asks about them.
        except BaseException:
            self._device.synchronize(self._stream.cuda_stream)
            raise
        self._in_progress.append((arrived, sources))

        def take_result(leaf: Any) -> Any:
            if id(leaf) in uploaded:
                gpu.adopt(uploaded[id(leaf)][1])
                return uploaded[id(leaf)][1]
            return leaf if isinstance(leaf, np.ndarray) else leaf.to(torch.device("cuda", self._ordinal))

        def finish() -> Any:
            arrived.precede(gpu.current_stream(self._ordinal))
            return nested.replace(batch, take_result)

        return finish

    def _copy(self, source: torch.Tensor) -> torch.Tensor:
        target = gpu.empty(gpu.Form.of(source), self._ordinal, self._stream)
        large = source.nbytes > _native.LARGEST_INLINE_LEAF
        segment = self._pool.segment_at(source.data_ptr() if large else 0)
        self._uploader.copy(target.data_ptr(), source.data_ptr(), source.nbytes, segment)
        return target

    def close(self) -> None:
        self._device.synchronize(self._stream.cuda_stream)
        self._in_progress.clear()
