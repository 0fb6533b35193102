"""Holds what a loader keeps from one iterator to the next."""

import weakref
from collections.abc import Callable
from typing import Any

from spawnloader._core import random_state, worker_positions
from spawnloader._core.options import saves_state
from spawnloader._core.worker_positions import WorkerPosition
from spawnloader._pipelines.cache.owner import Growth
from spawnloader._trainer.epochs.epoch_sampler import EpochSampler, RandomStart, SamplerProgress
from spawnloader._trainer.hosts.host_reports import HostReports
from spawnloader._trainer.hosts.scaling import Scaling
from spawnloader._trainer.stats import Stats


class LoaderHistory:
    """It is an attribute of the loader, and not in a weak table, since a dataset may refer to its loader."""

    def __init__(self, owner: int = 0) -> None:
        self._owner = owner
        self.iterators: weakref.WeakSet[Any] = weakref.WeakSet()
        self.snapshots: object = None  # The shared copies of the dataset's arrays, for the next iterator.
        self.hosts: HostReports | None = None  # Those of the latest iterator.
        self.checked: set[str] = set()  # The doubts that its batches have been checked under.
        self._needed_torch = ""
        self.fallback = ""  # Why the trainer makes its batches, although it has workers.
        self.preload: list[str] | None = None  # What its new hosts import while they wait.
        self.signature = ""  # What tells its dataset from others, in a record of past runs.
        self.cache = Growth()
        self.scaling: Scaling | None = None
        self.stats: Callable[[], Stats] | None = None
        self.finish_epoch: Callable[[], None] | None = None  # For a dataset that runs in this process.
        self.own_iterator = ""  # Why the loader's own kind of iterator, which is not torch's, was left in place.
        self.is_verified = False  # By `run --verify`.
        self.epoch: EpochSampler | None = None
        self.epochs = 0  # The number of epochs that have been started.
        self.random_start: RandomStart = None
        self.carried_positions: list[WorkerPosition] = []
        self.loaded: dict[str, Any] | None = None  # A loaded state that no iterator has resumed from yet.
        self.resume: Callable[[Any], EpochSampler] | None = None

    @classmethod
    def of(cls, loader: Any) -> "LoaderHistory":
        history = vars(loader).get("_spawnloader")
        if not isinstance(history, cls) or history._owner != id(loader):  # A copy of a loader starts afresh.
            history = vars(loader)["_spawnloader"] = cls(id(loader))
        return history

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def needed_torch(self) -> str:
        """Why workers with light tensors have imported torch in any epoch so far, if they have."""
        self._needed_torch = self._needed_torch or (self.hosts.needed_torch if self.hosts else "")
        return self._needed_torch

    def next_epoch(self, loader: Any) -> EpochSampler:
        saves = saves_state(loader)
        if self.resume is not None:
            epoch = self.resume(loader)
        else:
            positions = self.carried_positions
            if self.epoch is not None:
                self.epoch.abandon()
                positions = self.epoch.positions
            epoch = EpochSampler(
                loader, self.random_start, SamplerProgress(), positions_after(positions, loader), saves
            )
        self.epoch, self.loaded, self.resume, self.carried_positions = epoch, None, None, []
        self.epochs += 1
        if saves:  # Later epochs follow from this one, whatever the program draws in between.
            self.random_start = random_state.derive(~epoch.seed, 2)
        return epoch


def positions_after(positions: list[WorkerPosition], loader: Any) -> list[WorkerPosition]:
    """The workers' positions that the next epoch starts from."""
    count = max(loader.num_workers, 1)
    lasting = loader.persistent_workers or loader.num_workers == 0
    if lasting and len(positions) == count:
        return [worker_positions.for_next_epoch(position) for position in positions]
    return [{} for _ in range(count)]
