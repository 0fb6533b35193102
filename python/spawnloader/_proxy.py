"""What an iterator's `_workers` holds."""

import time
import weakref
from typing import TYPE_CHECKING

from spawnloader._runtime import SLICE_SECONDS

if TYPE_CHECKING:
    from spawnloader._shift import Shift


class WorkerProxy:
    """Looks like a `multiprocessing.Process`, for one term of service. After that its host may be another loader's."""

    daemon = True

    def __init__(self, shift: "Shift", worker: int) -> None:
        self._shift = weakref.ref(shift)
        self._worker = worker
        self._pid: int | None = None
        self.name = f"Process-{worker + 1}"

    @property
    def pid(self) -> int | None:
        """Waits until a host has taken the post. It changes when the worker is restarted."""
        while (shift := self._shift()) and not shift.crew.inherited:
            serving = shift.is_open
            self._pid = shift.activity(self._worker, 0 if self._pid else SLICE_SECONDS).pid or self._pid
            if self._pid or not serving:
                break
        return self._pid

    @property
    def exitcode(self) -> int | None:
        if (shift := self._shift()) is None or shift.crew.inherited:
            return 0
        if status := shift.activity(self._worker).exit:
            return status[0]
        return None if shift.is_open else 0

    def is_alive(self) -> bool:
        return self.exitcode is None

    def terminate(self) -> None:
        if (shift := self._shift()) and shift.is_open:
            shift.crew.kill(self._worker)

    kill = terminate

    def join(self, timeout: float | None = None) -> None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self.is_alive() and (left := deadline - time.monotonic()) > 0 and (shift := self._shift()):
            shift.crew.await_dismissal(min(left, SLICE_SECONDS))
