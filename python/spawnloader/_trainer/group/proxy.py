"""Stands in for the processes in stock's `iterator._workers`, which frameworks use."""

import time
import weakref

from spawnloader._core.pools import SLICE_SECONDS
from spawnloader._trainer.group.worker_group import WorkerGroup


class WorkerProxy:
    """Looks like a `multiprocessing.Process`, while its iterator lasts. After that its host may be another loader's."""

    daemon = True

    def __init__(self, group: WorkerGroup, worker: int) -> None:
        self._group = weakref.ref(group)
        self._worker = worker
        self._pid: int | None = None
        self.name = f"Process-{worker + 1}"

    @property
    def pid(self) -> int | None:
        """Waits until the worker has a host. It changes when the worker is restarted."""
        while (group := self._group()) and not group.handle.inherited:
            serving = group.is_open
            self._pid = group.activity(self._worker, 0 if self._pid else SLICE_SECONDS).pid or self._pid
            if self._pid or not serving:
                break
        return self._pid

    @property
    def exitcode(self) -> int | None:
        if (group := self._group()) is None or group.handle.inherited:
            return 0
        if (code := group.activity(self._worker).exit_code) is not None:
            return code
        return None if group.is_open else 0

    def is_alive(self) -> bool:
        return self.exitcode is None

    def terminate(self) -> None:
        if (group := self._group()) and group.is_open:
            group.handle.kill(self._worker)

    kill = terminate

    def join(self, timeout: float | None = None) -> None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self.is_alive() and (left := deadline - time.monotonic()) > 0 and (group := self._group()):
            group.handle.wait_until_stopped(min(left, SLICE_SECONDS))
