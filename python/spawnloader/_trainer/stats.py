"""Builds what `DataLoader.stats()` returns: the figures, their table and the advice."""

import os
import reprlib
import weakref
from collections.abc import Callable
from typing import Any

# Below this share of the time spent waiting, a faster loader would make little difference.
_NEGLIGIBLE = 0.1


class Stats(dict[str, Any]):
    """A dict that prints as a table. docs/performance.md lists its keys."""

    __module__ = "spawnloader"

    def __repr__(self) -> str:
        seconds = self["seconds"] or 1
        lines = [
            f"{self['batches']} batches: the first after {self['first_batch_seconds']:.3f} s, the rest in "
            f"{self['seconds']:.3f} s, of which the trainer waited {self['waited_seconds']:.3f} s "
            f"({self['waited_seconds'] / seconds:.0%})"
        ]
        if self["workers"]:
            lines.append("worker  batches   samples  collation      idle")
        for number, each in enumerate(self["workers"]):
            times = f"{each['sample_seconds']:8.3f} s{each['collation_seconds']:9.3f} s{each['idle_seconds']:8.3f} s"
            lines.append(f"{number:6}{each['batches']:9}{times}")
        if self["slowest"]:
            samples = (f"{reprlib.repr(each['indices'])} {each['seconds'] * 1000:.1f} ms" for each in self["slowest"])
            lines.append(f"slowest indices: {', '.join(samples)}")
        lines.append(f"shared memory: {self['shared_bytes'] / 1e6:.1f} MB in use, of {self['pool_bytes'] / 1e6:.1f} MB")
        if self["cuda_route"]:
            lines.append(f"CUDA route: {self['cuda_route']}")
        return "\n".join([*lines, self["advice"]])


class EpochStats:
    """Gives an epoch's figures during and after it, without keeping its workers."""

    def __init__(self, measure: Callable[[], Stats]) -> None:
        self._measure = weakref.WeakMethod(measure)
        self._last = make_stats()

    def read(self) -> Stats:
        measure = self._measure()
        return measure() if measure else self._last

    def stop(self, last: Stats) -> None:
        self._last, self._measure = last, lambda: None  # type: ignore[assignment]


def make_stats(batches: int = 0, first: float = 0, seconds: float = 0, waited: float = 0, **rest: Any) -> Stats:
    seeds_batches = rest.pop("seeds_batches", False)
    stats = Stats(batches=batches, first_batch_seconds=first, seconds=seconds, waited_seconds=waited)
    stats.update(
        {"workers": [], "slowest": [], "shared_bytes": 0, "pool_bytes": 0, "restarts": 0, "cuda_route": None} | rest
    )
    stats["advice"] = _advice(stats, seeds_batches)
    return stats


def _advice(stats: Stats, seeds_batches: bool) -> str:
    workers = stats["workers"]
    if stats["batches"] < 2:
        return "There is too little to judge by: iterate the loader first."
    if stats["waited_seconds"] < _NEGLIGIBLE * stats["seconds"]:
        return "The loader is not the bottleneck: the trainer seldom waits for it."
    start = "The loader is the bottleneck"
    if not workers:
        return f"{start}: set num_workers, so that batches are made while the trainer works."
    samples, collation, idle = (
        sum(each[f"{part}_seconds"] for each in workers) for part in ("sample", "collation", "idle")
    )
    slowest = stats["slowest"][0]["seconds"] if stats["slowest"] else 0
    if idle > (samples + collation) / 2:
        if slowest < 2 * samples / stats["batches"]:
            return f"{start}, but workers are often idle: raise batch_size, prefetch_factor or max_shared_bytes."
        remedy = "in_order=False" if seeds_batches else 'seeding="batch"'
        return f"{start}: slow samples keep the other workers idle. Try {remedy}, or look at the slowest indices."
    if len(workers) < (os.cpu_count() or 1) - 1:
        return f"{start}, and its workers are busy: raise num_workers."
    if samples < collation:
        return f"{start}, mostly in collation: make collate_fn cheaper, or batches smaller (uint8 for images)."
    return f"{start}, mostly in the dataset's samples: make those cheaper, or add workers if they wait for a disk."
