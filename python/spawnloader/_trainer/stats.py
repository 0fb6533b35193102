"""Builds what `DataLoader.stats()` returns: the figures and their table."""

import os
import reprlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from spawnloader._pipelines.cache import owner
from spawnloader._pipelines.times import Times
from spawnloader._trainer.timing import advice, functions, tracing
from spawnloader._trainer.timing.waits import PARTS, WaitClock

# The table leaves out what is below this share of its total.
_SMALL = 0.01
_MOST_FUNCTIONS = 5


class Stats(dict[str, Any]):
    """A dict that prints as a table. docs/profiling.md lists its keys."""

    __module__ = "spawnloader"
    _timeline: tracing.Timeline = (0, b"")

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the epoch's timeline, up to its latest 10,000 batches, as a file that Perfetto opens.

        It has a track for the trainer, with each wait for a batch, and one for each worker, with each batch's samples
        and collation.

        Args:
            path: The JSON file to write.

        Example:
            >>> loader.stats().save_trace("epoch.json")
        """
        tracing.write(path, {"DataLoader": [self._timeline]})

    def __repr__(self) -> str:
        return "\n".join([self._summary(), *self._waits(), *self._workers(), *self._samples(), *self._ending()])

    def _summary(self) -> str:
        return (
            f"{self['batches']} batches: the first after {self['first_batch_seconds']:.3f} s, the rest in "
            f"{self['seconds']:.3f} s, of which the trainer waited {self['waited_seconds']:.3f} s "
            f"({self['waited_seconds'] / (self['seconds'] or 1):.0%})"
        )

    def _waits(self) -> Iterator[str]:
        waits = self.get("waits", {})  # An earlier release's pickle lacks some keys.
        if not (total := sum(waits.values())):
            return
        rows = [(seconds, PARTS[name]) for name, seconds in waits.items() if seconds >= _SMALL * total]
        rest = total - sum(seconds for seconds, _ in rows)
        yield f"the whole wait of {total:.3f} s went to"
        for seconds, words in [*sorted(rows, reverse=True), *[(rest, "the rest")] * (rest >= 0.0005)]:
            yield f"{seconds:9.3f} s{seconds / total:5.0%}  {words}"

    def _workers(self) -> Iterator[str]:
        if self["workers"]:
            yield "worker  batches   samples  collation      idle"
        for number, each in enumerate(self["workers"]):
            times = f"{each['sample_seconds']:8.3f} s{each['collation_seconds']:9.3f} s{each['idle_seconds']:8.3f} s"
            yield f"{number:6}{each['batches']:9}{times}"

    def _samples(self) -> Iterator[str]:
        if rows := [each for each in self.get("functions", [])[:_MOST_FUNCTIONS] if each["share"] >= _SMALL]:
            yield "workers made their batches in"
            for each in rows:
                caller = f", called from {each['called_from']}" if each["called_from"] else ""
                yield f"{each['seconds']:9.2f} s{each['share']:5.0%}  {functions.describe_row(each)}{caller}"
        if parts := self.get("pipeline"):
            spent = {part: parts.get(f"{part}_seconds", 0) for part in ("read", "decode", "transform", "other")}
            named = (f"{part} {seconds:.3f} s" for part, seconds in spent.items() if seconds >= 0.0005)
            if text := ", ".join(named):
                yield f"pipeline: {text.replace('other', 'code outside it')}"
            for each in parts["python_steps"]:
                yield f"  in Python: {each['step']} {each['seconds']:.3f} s, because {each['reason']}"
        if cache := self.get("cache"):
            yield (
                f"cache: {cache['hits']} hits and {cache['misses']} misses in {cache['bytes'] / 1e6:.1f} MB; "
                f"{cache['needed_bytes'] / 1e6:.1f} MB would hold everything"
            )
        if self["slowest"]:
            samples = (f"{reprlib.repr(each['indices'])} {each['seconds'] * 1000:.1f} ms" for each in self["slowest"])
            yield f"slowest indices: {', '.join(samples)}"

    def _ending(self) -> Iterator[str]:
        yield f"shared memory: {self['shared_bytes'] / 1e6:.1f} MB in use, of {self['pool_bytes'] / 1e6:.1f} MB"
        if self["cuda_route"]:
            yield f"CUDA route: {self['cuda_route']}"
        yield self["advice"]


class EpochStats:
    """Gives an epoch's figures during and after it, without keeping its workers."""

    def __init__(self, measure: Callable[[], dict[str, Any]]) -> None:
        self.clock = WaitClock()
        self._measure = weakref.WeakMethod(measure)
        self._last: dict[str, Any] = {}

    def read(self) -> Stats:
        measure = self._measure()
        return make_stats(self.clock, **(measure() if measure else self._last))

    def stop(self, last: dict[str, Any]) -> None:
        self._last, self._measure = last, lambda: None  # type: ignore[assignment]


def make_stats(clock: WaitClock | None = None, **figures: Any) -> Stats:
    clock = clock or WaitClock()
    seeds_batches, served = figures.pop("seeds_batches", False), figures.pop("served", [])
    is_fallback = figures.pop("is_fallback", False)
    blocked, times = figures.pop("blocked", []), figures.pop("times", Times())
    stats = Stats(batches=0, first_batch_seconds=clock.before_first, seconds=clock.last - clock.first)
    stats._timeline = figures.pop("timeline", Stats._timeline)
    stats.update(waited_seconds=clock.waited, waits={}, workers=[], functions=[], slowest=[])
    stats.update({"shared_bytes": 0, "pool_bytes": 0, "restarts": 0, "cuda_route": None} | figures)
    samples, collation = (sum(each[f"{part}_seconds"] for each in stats["workers"]) for part in ("sample", "collation"))
    stats["waits"] = clock.parts(blocked, samples, collation)
    stats["pipeline"] = _pipeline(times, samples + collation or stats["waits"]["samples"])
    stats["cache"] = _cache(times)
    stats["advice"] = advice.for_stats(stats, seeds_batches, served, is_fallback)
    return stats


def _cache(times: Times) -> dict[str, int] | None:
    if not (times.hits or times.misses):
        return None
    size, needed = owner.counters().capacity, owner.needed_budget()
    return {"hits": times.hits, "misses": times.misses, "bytes": size, "needed_bytes": needed}


def _pipeline(times: Times, total: float) -> dict[str, Any] | None:
    if not (times.read or times.decode or times.transform):
        return None
    slowest_first = sorted(times.python_steps.items(), key=lambda item: -item[1])
    return {
        "read_seconds": times.read,
        "decode_seconds": times.decode,
        "transform_seconds": times.transform,
        "other_seconds": max(total - times.read - times.decode - times.transform, 0),
        "python_steps": [{"step": step, "reason": reason, "seconds": each} for (step, reason), each in slowest_first],
    }
