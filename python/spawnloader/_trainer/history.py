"""What a loader keeps from one iterator to the next."""

import weakref
from collections.abc import Callable
from typing import Any

from spawnloader._core import random_state, worker_positions
from spawnloader._core.options import saves_state
from spawnloader._core.worker_positions import Bookmark
from spawnloader._trainer.epoch_sampler import Order, Place, Source
from spawnloader._trainer.stats import Stats


class Record:
    """It is an attribute of the loader, and not in a weak table, since a dataset may refer to its loader."""

    def __init__(self, owner: int = 0) -> None:
        self._owner = owner
        self.iterators: weakref.WeakSet[Any] = weakref.WeakSet()
        self.snapshots: object = None  # Of the dataset's arrays, which the next iterator may reuse.
        self.stats: Callable[[], Stats] | None = None
        self.finish_epoch: Callable[[], None] | None = None  # For a dataset that runs in this process.
        self.order: Order | None = None
        self.epochs = 0  # How many have been started.
        self.source: Source = None
        self.carried: list[Bookmark] = []
        self.loaded: dict[str, Any] | None = None  # A state that no iterator has taken up yet.
        self.resume: Callable[[Any], Order] | None = None

    @classmethod
    def of(cls, loader: Any) -> "Record":
        record = vars(loader).get("_spawnloader")
        if not isinstance(record, cls) or record._owner != id(loader):  # A copy of a loader starts afresh.
            record = vars(loader)["_spawnloader"] = cls(id(loader))
        return record

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def next_order(self, loader: Any) -> Order:
        saves = saves_state(loader)
        if self.resume is not None:
            order = self.resume(loader)
        else:
            marks = self.carried
            if self.order is not None:
                self.order.abandon()
                marks = self.order.marks
            order = Order(loader, self.source, Place(), marks_after(marks, loader), saves)
        self.order, self.loaded, self.resume, self.carried = order, None, None, []
        self.epochs += 1
        if saves:  # Later epochs follow from this one, whatever the program draws in between.
            self.source = random_state.derive(~order.seed, 2)
        return order


def marks_after(marks: list[Bookmark], loader: Any) -> list[Bookmark]:
    """The bookmarks that the next epoch starts from."""
    count = max(loader.num_workers, 1)
    lasting = loader.persistent_workers or loader.num_workers == 0
    if lasting and len(marks) == count:
        return [worker_positions.for_next_epoch(mark) for mark in marks]
    return [{} for _ in range(count)]
