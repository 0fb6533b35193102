"""One copy in shared memory of a dataset's arrays, for all its workers."""

import pickle
import weakref
from typing import Any, NamedTuple

from spawnloader import _native, _runtime

# An array this large gets a segment of its own, so that it is kept when others change.
_LARGE = 4 << 20
_ALIGNMENT = 64

_Key = tuple[int, int]  # address and size


class Snapshot:
    """Never rewritten, because some iterator may still map it."""

    def __init__(self, buffers: list[memoryview]) -> None:
        self.offsets = [0]
        for buffer in buffers:
            self.offsets.append(self.offsets[-1] + -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT)
        self.segment = new_segment(max(self.offsets[-1], 1), "the dataset's arrays")
        for offset, buffer in zip(self.offsets, buffers, strict=False):
            self.segment.write(offset, buffer)

    def holds(self, buffers: list[memoryview]) -> bool:
        # Every byte, because no version counter sees writes through NumPy.
        return all(self.segment.holds(offset, buffer) for offset, buffer in zip(self.offsets, buffers, strict=False))


class Manifest(NamedTuple):
    segments: list[tuple[str, int]]
    places: list[tuple[int, int, int]]  # For each buffer of the pickle: segment, offset and size.
    read_only: bool

    def open(self) -> list[memoryview]:
        """Maps them afresh, so that what a worker wrote for an earlier iterator is gone."""
        segments: list[Any] = [_native.Segment.open(name, size, not self.read_only) for name, size in self.segments]
        views = [memoryview(segment) for segment in segments]
        return [views[segment][offset : offset + size] for segment, offset, size in self.places]


_recent: "weakref.WeakValueDictionary[tuple[_Key, ...], Snapshot]" = weakref.WeakValueDictionary()


def new_segment(size: int, purpose: str) -> _native.Segment:
    try:
        return _native.Segment(size)
    except MemoryError:
        _runtime.shutdown()
    try:
        return _native.Segment(size)
    except MemoryError as error:
        raise MemoryError(
            f"out of memory: {purpose} need {size} bytes of shared memory ({error}), even with idle workers and memory "
            f"freed; {_native.describe_system_memory()}. Keep large data in a file and open it with np.memmap."
        ) from None


def take(buffers: list[pickle.PickleBuffer], workers: int) -> tuple[Manifest, list[Snapshot]]:
    """Reuses the snapshots that someone still holds and that are still right."""
    views = [buffer.raw() for buffer in buffers]
    keys = [(_native.address_of(view), view.nbytes) for view in views]
    distinct = dict(zip(keys, views, strict=True))
    groups: list[tuple[_Key, ...]] = [(key,) for key in distinct if key[1] >= _LARGE]
    if small := tuple(key for key in distinct if key[1] < _LARGE):
        groups.append(small)

    snapshots, places = [], {}
    for number, group in enumerate(groups):
        members = [distinct[key] for key in group]
        snapshot = _recent.get(group)
        if snapshot is None or not snapshot.holds(members):
            snapshot = _recent[group] = Snapshot(members)
        snapshots.append(snapshot)
        places.update({key: (number, offset, key[1]) for key, offset in zip(group, snapshot.offsets, strict=False)})

    segments = [(snapshot.segment.name, snapshot.segment.size) for snapshot in snapshots]
    # Windows charges each copy-on-write view in full, whether or not it is written.
    read_only = workers * sum(size for _, size in segments) > _native.commit_headroom() // 2
    return Manifest(segments, [places[key] for key in keys], read_only), snapshots
