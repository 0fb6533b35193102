"""How a fetcher uses the cache, in a host or in the trainer."""

import marshal
from collections.abc import Callable
from typing import Any

from spawnloader import _native
from spawnloader._pipelines.cache.owner import Growth, Location
from spawnloader._pipelines.times import Times

# How a file was used when it was first seen, compared with now.
FIRST_SIGHT, SAME_USE, OTHER_USE = range(3)

# A host keeps its mappings for the next iterator, which saves their page faults.
_opened: dict[Location, _native.Cache] = {}


class CacheView:
    def __init__(self, cache: _native.Cache, times: Times, grow: Callable[[int], bool] | None = None) -> None:
        self._cache, self._times, self._grow = cache, times, grow
        self.key, self.find, self.see, self.store = cache.key, cache.find, cache.see, cache.store
        self.note_need, self.forget_removed = cache.note_need, cache.forget_removed

    @classmethod
    def of(cls, cache: Growth | Location | None, times: Times) -> "CacheView | None":
        """From a location in a host, or from its loader's `Growth` in the trainer."""
        if isinstance(cache, Growth):
            return cls(shared, times, cache.grow) if (shared := cache.cache) else None
        if cache is None:
            return None
        if cache not in _opened:
            _opened.clear()
            try:
                _opened[cache] = _native.Cache.open(*cache)
            except (MemoryError, OSError):  # The trainer has freed it meanwhile.
                return None
        return cls(_opened[cache], times)

    def count(self, is_hit: bool) -> None:
        self._times.hits += is_hit
        self._times.misses += not is_hit

    def admits(self, size: int, is_first_sight: bool) -> bool:
        """Whether it is worth making an entry of this size."""
        if self._grow is None:
            return self._cache.admits(size, is_first_sight)
        offered = self._cache.counters()[3]
        if self._cache.admits(size, is_first_sight):
            return True
        return self._cache.counters()[3] != offered and self._grow(size + 4096)

    def found(self, key: bytes) -> tuple[Any, memoryview] | None:
        """What `offer` has stored, for a decoder whose result is kept whole. It counts as a hit or a miss."""
        entry = self.find(key)
        self.count(entry is not None)
        return entry and (marshal.loads(entry[0]), entry[1])

    def offer(self, key: bytes, note: Any, data: Any, is_valid: Callable[[], bool] = lambda: True) -> None:
        """`is_valid` is asked only if there is room."""
        is_first_sight, size = self.see(key, b"") == FIRST_SIGHT, memoryview(data).nbytes
        self.note_need(key, False, size)
        if self.admits(size, is_first_sight) and is_valid():
            self.store(key, marshal.dumps(note), data, is_first_sight)
