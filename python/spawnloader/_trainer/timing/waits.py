"""Measures how long the user's code waits for a loader in one epoch, and divides that time among its causes."""

import time
from collections.abc import Sequence

# Each part of the wait, with its words in the table.
PARTS = {
    "preparing": "preparing the dataset in iter()",
    "starting": "starting hosts",
    "importing": "imports in hosts",
    "loading": "loading the dataset in workers",
    "initialising": "worker_init_fn and __iter__",
    "samples": "samples",
    "collation": "collation",
    "serving": "calls that the trainer serves",
    "checking": "checking the first batches in the trainer",
    "receiving": "the sampler, and receiving batches",
    "closing": "workers dropping the dataset",
}


class WaitClock:
    """Make it first thing in `iter()`. It counts all the time inside that and inside `next()`, whatever is done."""

    def __init__(self) -> None:
        self.first = self.last = time.perf_counter()  # When the first and the latest `next()` ended.
        self.before_first = self.waited = 0.0  # `waited` is the time after the first.
        self.has_first = False
        self.known = dict.fromkeys(PARTS, 0.0)  # The parts that the trainer times itself.

    def end_iter(self) -> None:
        self.before_first = time.perf_counter() - self.first
        self.known["preparing"] = max(self.before_first - sum(self.known.values()), 0)

    def end_next(self, began: float) -> None:
        self.last = now = time.perf_counter()
        if self.has_first:
            self.waited += now - began
        else:
            self.before_first += now - began
            self.first, self.has_first = now, True

    def parts(self, blocked: Sequence[float], samples: float, collation: float) -> dict[str, float]:
        """They add up to the whole wait.

        `blocked` is the time spent waiting for a worker in each of the phases of `workers/protocol/status.hpp`. It is
        empty without workers. The last is divided as the workers' own time is between `samples` and `collation`.
        """
        parts, total = dict(self.known), self.before_first + self.waited
        if blocked:
            *start, working = blocked
            for name, seconds in zip(("starting", "importing", "loading", "initialising"), start, strict=True):
                parts[name] += seconds
            parts["collation"] = working * collation / (samples + collation or 1)
            parts["samples"] = working - parts["collation"]
        explained = sum(parts.values())
        if explained > total:  # A wait may be under way on another thread.
            return {name: seconds * total / explained for name, seconds in parts.items()}
        parts["receiving" if blocked else "samples"] += total - explained
        return parts
