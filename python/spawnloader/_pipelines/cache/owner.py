"""The trainer's side of the cache: creates it, and gives it memory for as long as that saves the trainer time."""

import os
import sys
import threading
import time
from typing import NamedTuple

from spawnloader import _native
from spawnloader._core import pools

Location = tuple[str, int]  # The name and the size of a cache's index.

_DECODING_PACKAGES = ("PIL", "cv2")  # torchvision imports the first.
_RANK_COUNTS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")
_USUAL_MOST_RANKS = 8  # On one machine.
_SMALLEST_SEGMENT = 16 << 20
_LARGEST_SEGMENT = 1 << 30
_MOST_USUAL_SEGMENTS = 128  # Each adds at least a sixteenth to the others.
# With the largest index, this keeps a script that reads each file once below 512 MB.
_LIMIT_WITHOUT_REPEATS = 440 << 20
# The cache shrinks when less than this is free, and grows only while twice as much stays free.
_LEAST_FREE = 512 << 20
_MEMORY_CHECK_SECONDS = 0.25
# The trainer counts as waiting if it spends this share of its recent time so.
_WAITING_SHARE = 0.05
_DECAY = 0.9

_lock = threading.RLock()
_cache: _native.Cache | None = None
_location: Location | None = None
_default_budget = 0


class Counters(NamedTuple):
    """shm/cache.hpp explains them."""

    capacity: int = 0
    used: int = 0
    room: int = 0
    offered: int = 0
    offered_again: int = 0
    largest: int = 0
    needed: int = 0


def counters() -> Counters:
    return Counters(*cache.counters()) if (cache := _cache) else Counters()


def needed_budget() -> int:
    """One that holds all that has been asked for so far. Each segment may end in room that is too small to use."""
    now = counters()
    return now.needed + now.largest * min(now.needed // _SMALLEST_SEGMENT + 1, _MOST_USUAL_SEGMENTS)


def _ranks_on_this_machine() -> int:
    for name in _RANK_COUNTS:
        if (text := os.environ.get(name, "")).isdecimal() and int(text):
            return int(text)
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return min(int(distributed.get_world_size()), _USUAL_MOST_RANKS)
    return 1


def _shared(budget: int | None) -> _native.Cache | None:
    global _cache, _location, _default_budget
    with _lock:
        if _cache is None and not pools.is_host and any(name in sys.modules for name in _DECODING_PACKAGES):
            _default_budget = _native.memory_headroom() // 4 // _ranks_on_this_machine()
            try:
                _cache = _native.Cache(max(budget or 0, _default_budget))
            except (MemoryError, OSError):  # Batches need the memory more.
                return None
            _location = _cache.location
        return _cache


def make_room(size: int = 0) -> bool:
    """Gives memory back until this much is free, beyond what the cache always leaves. Returns whether it gave any."""
    with _lock:
        if not counters().capacity or (lacking := size + _LEAST_FREE - _native.memory_headroom()) <= 0:
            return False
        while lacking > 0 and _cache and (freed := _cache.shrink()):
            lacking -= freed
    pools.free_idle()  # Idle hosts keep the segments mapped.
    return True


def free() -> None:
    """Workers that are at work let go of its memory before their next batch."""
    global _cache
    with _lock:
        cache, _cache = _cache, None
        if cache is not None:
            cache.close()


class Growth:
    """One loader's share in growing the cache. Workers never wait for room, so it keeps some ahead of them."""

    def __init__(self) -> None:
        self.budget = 0
        self._location: Location | None = None  # Not the cache itself, which `free` must be able to unmap.
        self._workers = self._window = 0
        self._batches = self._offered_before = self._spare = 0
        self._waited = self._elapsed = self._last = self._memory_checked = 0.0

    @property
    def cache(self) -> _native.Cache | None:
        """That of this epoch, unless it has been freed."""
        return _cache if self._location is _location else None

    def begin_epoch(self, budget: int | None, workers: int, window: int) -> Location | None:
        """Returns None if the loader is to run without a cache. A budget of None is the default."""
        with _lock:
            cache = None if budget == 0 else _shared(budget)
            self._location = None if cache is None else _location
            if cache is None:
                return None
            self.budget = _default_budget if budget is None else budget
            if self._batches and not self._spare:  # The last epoch had nothing to store.
                cache.trim()
        self._workers, self._window, self._batches, self._spare = workers, window, 0, 0
        self._offered_before = counters().offered
        make_room()
        return self._location

    def after_batch(self, began: float, is_end: bool = False) -> None:
        """Call with the value that `time.perf_counter()` had when the trainer asked for the batch."""
        if self._location is None:
            return
        now = time.perf_counter()
        self._batches += not is_end
        # Each worker's first batch includes its start, which no cache shortens.
        if self._batches > self._workers and not is_end:
            self._waited = self._waited * _DECAY + now - began
            self._elapsed = self._elapsed * _DECAY + now - self._last
        self._last = now
        if now > self._memory_checked + _MEMORY_CHECK_SECONDS:
            self._memory_checked = now
            make_room()
        if self._workers and self.cache is not None:
            for_each_batch = (counters().offered - self._offered_before) / (self._batches + self._window / 2)
            self._spare = int(for_each_batch * (self._window + 2))
            is_too_short_to_tell = is_end and self._batches <= self._workers
            if self._spare and (is_too_short_to_tell or self._waited > _WAITING_SHARE * self._elapsed):
                self.grow(self._spare)

    def grow(self, wanted_room: int) -> bool:
        """Returns whether it has added a segment."""
        with _lock:
            now = counters()
            if (cache := self.cache) is None or now.room >= wanted_room:
                return False
            allowed = min(self.budget, _LIMIT_WITHOUT_REPEATS + 2 * now.offered_again) - now.capacity
            size = max(wanted_room - now.room, 2 * now.largest, now.capacity // 16, _SMALLEST_SEGMENT)
            size = min(size, allowed, _LARGEST_SEGMENT)
            if size <= 0 or size < min(_SMALLEST_SEGMENT, self.budget - now.capacity):
                return False
            if _native.memory_headroom() < 2 * _LEAST_FREE + now.room + size:
                return False
            self._spare = max(self._spare, 1)
            try:
                return cache.grow(size)
            except (MemoryError, OSError):
                return False


def _forget_the_parents_cache() -> None:
    global _cache, _lock
    _cache, _lock = None, threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_the_parents_cache)
