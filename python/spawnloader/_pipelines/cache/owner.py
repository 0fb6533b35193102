"""The trainer's side of the cache: creates it, and gives it memory for as long as that saves the trainer time."""

import os
import sys
import threading
import time
from typing import NamedTuple

from spawnloader import _native
from spawnloader._core import pools

Location = tuple[str, int]  # The name and the size of a cache's index.

# torchvision imports the first. A C++ dataset may be an `ImageFolder`.
_DECODING_MODULES = ("PIL", "cv2", "spawnloader._api.native_dataset")
_RANK_COUNTS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")
_USUAL_MOST_RANKS = 8  # On one machine.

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
    """One that holds all that has been asked for so far."""
    return cache.needed_budget() if (cache := _cache) else 0


def _headroom() -> int:
    return _native.memory_headroom()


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
        if _cache is None and not pools.is_host and any(name in sys.modules for name in _DECODING_MODULES):
            _default_budget = _headroom() // 4 // _ranks_on_this_machine()
            try:
                _cache = _native.Cache(max(budget or 0, _default_budget))
            except (MemoryError, OSError):  # Batches need the memory more.
                return None
            _location = _cache.location
        return _cache


def make_room(size: int = 0) -> bool:
    """Gives memory back until this much is free, beyond what the cache always leaves. Returns whether it gave any."""
    with _lock:
        if _cache is None or not _cache.make_room(size, _headroom):
            return False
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
    """One loader's share in growing the cache. shm/cache_growth.cpp has the rules."""

    def __init__(self) -> None:
        self.budget = 0
        self._location: Location | None = None  # Not the cache itself, which `free` must be able to unmap.
        self._rules = _native.CacheGrowth(_headroom)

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
            self._rules.begin_epoch(cache, self.budget, workers, window)
        make_room()
        return self._location

    def after_batch(self, began: float, is_end: bool = False) -> None:
        """Call with the value that `time.perf_counter()` had when the trainer asked for the batch."""
        with _lock:
            is_due = (cache := self.cache) and self._rules.after_batch(cache, began, time.perf_counter(), is_end)
        if is_due:
            make_room()

    def grow(self, wanted_room: int) -> bool:
        """Returns whether it has added a segment."""
        with _lock:
            return (cache := self.cache) is not None and self._rules.grow(cache, wanted_room)


def _forget_the_parents_cache() -> None:
    global _cache, _lock
    _cache, _lock = None, threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_the_parents_cache)
