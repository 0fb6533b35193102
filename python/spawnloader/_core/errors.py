"""The errors of the runtime itself. A dataset's own exceptions keep their types."""

import pickle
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


class CannotTravel(pickle.PicklingError, TypeError):  # noqa: N818
    """Something that a worker needs cannot be sent to it. Under stock spawn this is either of its two bases."""


_warned: set[str] = set()


def warn_once(text: str) -> None:
    if text not in _warned:
        _warned.add(text)
        warnings.warn(f"spawnloader: {text}", RuntimeWarning, stacklevel=2)
