"""Reports a worker's state at the moments when torchdata's workers do."""

import copy
from typing import Any

from spawnloader._core.worker_positions import WorkerPosition


class SnapshotFetcher:
    """Wraps a fetcher for torchdata. It reports the worker's whole state, with the key "ended", in place of changes.

    The first report also has "initial": the state before the first batch. Unlike in the runtime's own positions, the
    last state is the one after the dataset has run out.
    """

    def __init__(self, fetcher: Any, dataset: Any, period: int) -> None:
        self._fetcher, self._dataset, self._period = fetcher, dataset, period
        self._count = 0
        self._unsent = {"initial": copy.deepcopy(self._state())}

    def _state(self) -> WorkerPosition:
        samples = getattr(self._fetcher, "samples", None)
        things: dict[str, Any] = {"dataset": None if samples is self._dataset else self._dataset, "iterator": samples}
        states = {
            key: each.state_dict()
            for key, each in things.items()
            if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")
        }
        return {"ended": getattr(self._fetcher, "ended", False)} | states

    def fetch(self, index: Any) -> Any:
        self._count += 1
        return self._fetcher.fetch(index)

    def changes(self) -> WorkerPosition:
        is_due = getattr(self._fetcher, "ended", False) or (self._period and self._count % self._period == 0)
        unsent, self._unsent = self._unsent, {}
        return unsent | (self._state() if is_due else {})

    def finish(self) -> None:
        self._fetcher.finish()
