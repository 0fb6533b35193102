"""Turns epochs' timelines into a file in Chrome's trace format, which Perfetto opens."""

import collections
import json
import os
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# When the epoch began, by time.time(), and its spans, packed as WorkerCounters::Span is.
Timeline = tuple[float, bytes]
_SPAN = struct.Struct("4d")
_TRAINER = -1
_MOST_BATCHES = 10_000
# A loader's tracks are numbered from a multiple of this.
_TRACKS = 10_000


class Recorder:
    """Records the timeline of a loader without workers, for which the whole making of a batch is a wait."""

    def __init__(self) -> None:
        self._began = time.time()
        self._spans: collections.deque[bytes] = collections.deque(maxlen=_MOST_BATCHES)

    def add_wait(self, end: float, seconds: float) -> None:
        self._spans.append(_SPAN.pack(_TRAINER, end, seconds, 0))

    def timeline(self) -> Timeline:
        return self._began, b"".join(self._spans)


def _slices(timeline: Timeline) -> Iterator[tuple[int, str, float, float]]:
    """Yields the worker, name, start and end of each, in seconds of the epoch. Those of one worker never overlap."""
    free_from: dict[int, float] = {}
    for number, end, first, collation in sorted(_SPAN.iter_unpack(timeline[1])):
        worker = int(number)
        start = min(max(end - collation - first, free_from.get(worker, 0)), end)
        free_from[worker] = end
        if worker == _TRAINER:
            yield worker, "wait" if first else "batch was ready", start, end
        else:
            middle = max(end - collation, start)
            yield worker, "samples", start, middle
            yield worker, "collation", middle, end


def _events(first_track: int, loader: str, epochs: Sequence[Timeline]) -> Iterator[dict[str, Any]]:
    process, workers = os.getpid(), set()
    for epoch, timeline in enumerate(epochs):
        began = round(timeline[0] * 1e6)
        for worker, name, start, end in _slices(timeline):
            workers.add(worker)
            # Whole microseconds, because a viewer drops a slice that seems to overlap the one before.
            place = {"pid": process, "tid": first_track + worker + 1, "ts": began + round(start * 1e6)}
            length = round(end * 1e6) - round(start * 1e6)
            yield {"ph": "X", "name": name, **place, "dur": length, "args": {"epoch": epoch}}
    for worker in sorted(workers):
        name = f"{loader}: {'trainer' if worker == _TRAINER else f'worker {worker}'}"
        yield {
            "ph": "M",
            "name": "thread_name",
            "pid": process,
            "tid": first_track + worker + 1,
            "args": {"name": name},
        }


def write(path: str | os.PathLike[str], loaders: Mapping[str, Sequence[Timeline]]) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write('{"traceEvents": [')
        separator = "\n"
        for number, (name, epochs) in enumerate(loaders.items(), 1):
            for event in _events(number * _TRACKS, name, epochs):
                file.write(separator + json.dumps(event))
                separator = ",\n"
        file.write("\n]}\n")
