"""Chooses the number of workers for `num_workers="auto"`."""

import math
import time
from collections.abc import Callable
from typing import Any

from spawnloader import _native

_GROW_SECONDS = 0.25
# Starting a host again is dear, so workers must have been idle for much longer before one goes.
_SHRINK_SECONDS = 5.0
_NOTICEABLE_WAIT = 0.05
_SPARE_CAPACITY = 1.5


class AutoWorkers(int):
    """The most workers that the loader may use. Frameworks read an integer, and pass it on to their own loaders."""

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def most_workers(is_iterable: bool) -> AutoWorkers:
    """An iterable dataset shards itself by the number of workers, so any choice but one would change its results."""
    return AutoWorkers(1 if is_iterable else _native.usable_cores())


class Scaling:
    """It belongs to the loader, so that each epoch starts with the number that the last one ended with."""

    def __init__(self, most: int) -> None:
        self.active, self._most = 1, most
        self.restart()

    def restart(self) -> None:
        self._since = self._calm_since = time.monotonic()
        self._waited = self._busy_before = 0.0

    def after_wait(self, waited: float, busy_seconds: Callable[[], float], has_room: Callable[[int], bool]) -> bool:
        """Returns whether `active` has changed. `busy_seconds` is all workers' time on batches in this epoch."""
        now, before = time.monotonic(), self.active
        self._waited += waited
        if now - self._since < _GROW_SECONDS:
            return False
        if self._waited > _NOTICEABLE_WAIT * (now - self._since):
            more = min(self.active, self._most - self.active)
            self.active += next((count for count in (more, 1) if 0 < count <= more and has_room(count)), 0)
            self._calm_since, self._busy_before = now, busy_seconds()
        elif now - self._calm_since >= _SHRINK_SECONDS:
            needed = (busy_seconds() - self._busy_before) / (now - self._calm_since)
            self.active = min(self.active, max(math.ceil(needed * _SPARE_CAPACITY), 1))
            self._calm_since, self._busy_before = now, busy_seconds()
        self._since, self._waited = now, 0.0
        return self.active != before
