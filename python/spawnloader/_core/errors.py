"""The errors and warnings of the runtime itself. A dataset's own exceptions keep their types."""

import pickle
import sys
import warnings
from typing import Any


class WorkerDied(RuntimeError):  # noqa: N818
    """A worker's process ended while its iterator needed it.

    Attributes:
        worker_id: The worker's number, as in `get_worker_info()`.
        pid: Its process id, or 0 if no process could be started.
        exit_code: As `multiprocessing` gives it: on Linux, minus the signal that killed it.
        indices: The indices of the batch that it was working on. Empty if it had none, or the dataset is iterable.
    """

    __module__ = "spawnloader"

    def __init__(
        self, message: str, worker_id: int = 0, pid: int = 0, exit_code: int = 0, indices: list[Any] | None = None
    ) -> None:
        super().__init__(message)
        self.worker_id = worker_id
        self.pid = pid
        self.exit_code = exit_code
        self.indices = indices or []


class TransferError(pickle.PicklingError, TypeError):
    """Something that a worker needs cannot be sent to it. The message gives the object's path, and the fix.

    It derives from both of the errors that stock spawn raises in such a case.
    """

    __module__ = "spawnloader"


class PerformanceWarning(RuntimeWarning):
    """A loader gives the right batches, but much more slowly, or with much more memory, than it could."""

    __module__ = "spawnloader"


class CompatibilityWarning(RuntimeWarning):
    """A worker may behave differently from a forked one, or a loader is left to torch's own workers."""

    __module__ = "spawnloader"


_OWN_FRAMES = ("spawnloader", "torch", "contextlib")
_warned: set[str] = set()


def warn_once(text: str, category: type[Warning] = CompatibilityWarning) -> None:
    if text not in _warned:
        _warned.add(text)
        warnings.warn(f"spawnloader: {text}", category, stacklevel=_callers_level())


def _callers_level() -> int:
    """The stack level of the nearest line outside this package and torch, which is the one that the user knows."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _OWN_FRAMES:
        level, frame = level + 1, frame.f_back
    return level
