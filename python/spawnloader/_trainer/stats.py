"""Builds what `DataLoader.stats()` returns: the figures, their table and the advice."""

import os
import reprlib
import weakref
from collections.abc import Callable
from typing import Any

from spawnloader._pipelines.times import UNUSUAL_INPUT, Times
from spawnloader._trainer import tracing

# Below this share of the time spent waiting, a faster loader would make little difference.
_NEGLIGIBLE = 0.1
# A part of the samples' time that is above this share is named in the advice.
_LARGE = 0.3
_BOTTLENECK = "The loader is the bottleneck"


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
        if parts := self.get("pipeline"):
            spent = (f"{part} {parts[f'{part}_seconds']:.3f} s" for part in ("read", "decode", "transform"))
            lines.append(f"pipeline: {', '.join(spent)}")
            for each in parts["python_steps"]:
                lines.append(f"  in Python: {each['step']} {each['seconds']:.3f} s, because {each['reason']}")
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
    seeds_batches, served = rest.pop("seeds_batches", False), rest.pop("served", [])
    rest["pipeline"] = _pipeline(rest.pop("times", Times()))
    stats = Stats(batches=batches, first_batch_seconds=first, seconds=seconds, waited_seconds=waited)
    stats._timeline = rest.pop("timeline", Stats._timeline)
    stats.update(
        {"workers": [], "slowest": [], "shared_bytes": 0, "pool_bytes": 0, "restarts": 0, "cuda_route": None} | rest
    )
    stats["advice"] = _advice(stats, seeds_batches, served)
    if stats["advice"].startswith(_BOTTLENECK) and (more := _pipeline_advice(stats)):
        stats["advice"] += f" {more}"
    return stats


def _pipeline(times: Times) -> dict[str, Any] | None:
    if not (times.read or times.decode or times.transform):
        return None
    slowest_first = sorted(times.python_steps.items(), key=lambda item: -item[1])
    return {
        "read_seconds": times.read,
        "decode_seconds": times.decode,
        "transform_seconds": times.transform,
        "python_steps": [{"step": step, "reason": reason, "seconds": each} for (step, reason), each in slowest_first],
    }


def _pipeline_advice(stats: Stats) -> str:
    if not (parts := stats["pipeline"]):
        return ""
    in_samples = sum(each["sample_seconds"] for each in stats["workers"]) or stats["waited_seconds"]
    total = max(in_samples, parts["read_seconds"] + parts["decode_seconds"] + parts["transform_seconds"])
    if steps := parts["python_steps"]:
        # Steps that are in Python only for the input that an earlier one gave them are not the cause.
        cause = next((each for each in steps if each["reason"] != UNUSUAL_INPUT), steps[0])
        share = sum(each["seconds"] for each in steps) / total
        return (
            f"{cause['step']} keeps the pipeline in Python, because {cause['reason']}. Steps in Python take "
            f"{share:.0%} of the samples' time."
        )
    if parts["read_seconds"] > _LARGE * total:
        return "Much of the time goes to reading files: use a faster disk, or exempt the folder from virus scans."
    if parts["decode_seconds"] > 2 * _LARGE * total:
        return "Most of the time goes to decoding: store the images at the size that training needs, as JPEG."
    return ""


def _advice(stats: Stats, seeds_batches: bool, served: list[str]) -> str:
    workers = stats["workers"]
    if stats["batches"] < 2:
        return "There is too little to judge by: iterate the loader first."
    if stats["waited_seconds"] < _NEGLIGIBLE * stats["seconds"]:
        return "The loader is not the bottleneck: the trainer seldom waits for it."
    start = _BOTTLENECK
    if not workers:
        return f"{start}: set num_workers, so that batches are made while the trainer works."
    if served:
        return (
            f"{start}: the trainer runs the calls on {served[0]}, for one worker at a time. Make it in each worker, or "
            "give it a reducer with register_reducer."
        )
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
