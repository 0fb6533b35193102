"""Where a pipeline's time goes, for `stats()`."""

import marshal
from collections.abc import Callable

# A worker's note that starts with this holds its times since the last one.
NOTE = b"times:"
# A note costs as much as a small batch, so after the first one times are held back until they add up to this.
_LEAST_SECONDS = 0.005
# Why a recognised transform runs in Python if it gets floats, for example.
UNUSUAL_INPUT = "its input is not a grey or RGB image of 8 bits"


class Times:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.read = self.decode = self.transform = 0.0
        self.hits = self.misses = 0  # Of the cache.
        self.python_steps: dict[tuple[str, str], float] = {}  # By name and reason. They are part of `transform`.

    @property
    def total(self) -> float:
        return self.read + self.decode + self.transform

    def add_python_step(self, step: tuple[str, str], seconds: float) -> None:
        self.python_steps[step] = self.python_steps.get(step, 0) + seconds

    def add(self, other: "Times", weight: float = 1) -> None:
        self.read += other.read * weight
        self.decode += other.decode * weight
        self.transform += other.transform * weight
        for step, seconds in other.python_steps.items():
            self.add_python_step(step, seconds * weight)

    def of_transforms(self) -> "Times":
        part = Times()
        part.transform, part.python_steps = self.transform, dict(self.python_steps)
        return part

    def take_note(self) -> bytes:
        note = NOTE + marshal.dumps((self.read, self.decode, self.transform, self.python_steps, self.hits, self.misses))
        self.clear()
        return note

    def add_note(self, note: bytes) -> None:
        sent = Times()
        sent.read, sent.decode, sent.transform, sent.python_steps, hits, misses = marshal.loads(note[len(NOTE) :])
        self.add(sent)
        self.hits, self.misses = self.hits + hits, self.misses + misses


class Reporter:
    """Sends a worker's times to the trainer."""

    def __init__(self, times: Times, send: Callable[[bytes], None]) -> None:
        self._times, self._send = times, send
        self._least = 0.0

    def report(self) -> None:
        """Call after each batch."""
        times = self._times
        if times.hits or times.misses or times.total > self._least:
            self._send(times.take_note())
            self._least = _LEAST_SECONDS
