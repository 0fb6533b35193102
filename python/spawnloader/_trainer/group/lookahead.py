"""Takes batches before their turn, to pin or upload them while the trainer works."""

import collections
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import torch

from spawnloader._compat import torch_internals
from spawnloader._cuda.arrivals import Arrivals
from spawnloader._native import BATCH, ERROR, FINISHED
from spawnloader._trainer.group.worker_group import TaskResult


class Stage(Protocol):
    depth: int

    def start(self, batch: Any) -> Callable[[], Any]:
        """Returns what to call for the result, when its turn has come."""

    def close(self) -> None: ...


class Pinning:
    """Copies into torch's own pinned memory, the only kind that torch keeps alive during a `non_blocking` copy."""

    # One thread copies at a sixth of the speed of four. The executor adds one only when all are busy.
    _THREADS = 4

    def __init__(self, device_type: str | None, depth: int) -> None:
        self.depth = depth
        self._device_type = device_type
        self._threads = ThreadPoolExecutor(
            self._THREADS, "spawnloader-pin", _set_up_thread, (torch_internals.device_setter(),)
        )

    def start(self, batch: Any) -> Callable[[], Any]:
        return self._threads.submit(torch_internals.pin, batch, self._device_type).result

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _set_up_thread(set_device: Callable[[], None]) -> None:
    torch.set_num_threads(1)  # As in stock's thread: a copy should not take every core.
    set_device()


class Lookahead:
    """Starts a stage on the next few batches. Its results hold, in place of a batch, the function that returns it."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._queue: collections.deque[TaskResult] = collections.deque()

    def next(self, take: Callable[[bool], TaskResult | None]) -> TaskResult | None:
        while len(self._queue) < self._stage.depth:
            with Arrivals() as arrivals:
                result = take(not self._queue)
            if result is None or (self._queue and result.kind == FINISHED):
                break
            if result.kind == BATCH:
                try:
                    result = result._replace(value=arrivals.ready_before(self._stage.start(result.value)))
                except Exception as error:
                    result = result._replace(kind=ERROR, value=error)
            self._queue.append(result)
        return self._queue.popleft()

    def clear(self) -> None:
        self._queue.clear()

    def close(self) -> None:
        self.clear()
        self._stage.close()
