"""Copies the memory of a dataset's arrays and tensors into shared memory, once for all workers.

Each view names the bytes that it spans. Spans that overlap are merged by address into regions, whatever object owns
them, so a view costs no more than its span and views that overlap still alias in the worker.
"""

import array
import bisect
import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from spawnloader import _native
from spawnloader._core import pools
from spawnloader._transfer import undo
from spawnloader._transfer.plan import Place

# A region this large gets a segment of its own, so that it is kept when others change.
_LARGE = 4 << 20
_ALIGNMENT = 64
READ_ONLY_HINT = (
    "The dataset's arrays are read-only in workers, because the commit limit has no room for each worker's private "
    "view. Copy a sample before changing it in place, lower num_workers, or enlarge the paging file."
)

Range = tuple[int, int]  # The first address in the trainer, and the address after the last.


def span_of(address: int, shape: Iterable[int], byte_strides: Iterable[int], item_size: int) -> Range:
    """The bytes between the lowest and the highest item of a view that is not empty."""
    start, end = address, address + item_size
    for size, stride in zip(shape, byte_strides, strict=True):
        if stride < 0:
            start += (size - 1) * stride
        else:
            end += (size - 1) * stride
    return start, end


def overlap(regions: Sequence[tuple[int, ...]], others: Iterable[tuple[int, ...]]) -> bool:
    """Each starts with a `Range`. The first are in order and apart."""
    before = ((bisect.bisect_left(regions, (other[1], 0)), other[0]) for other in others)
    return bool(regions) and any(at and regions[at - 1][1] > start for at, start in before)


def lies_in(regions: Sequence[tuple[int, ...]], span: Range) -> bool:
    """The regions are as for `overlap`."""
    at = bisect.bisect_left(regions, (span[0] + 1,))
    return at > 0 and regions[at - 1][1] >= span[1]


class Spans:
    """The memory that one pickle refers to."""

    def __init__(self) -> None:
        self._ranges: list[Range] = []
        self._owners: list[Any] = []

    def add(self, span: Range, owner: Any) -> None:
        """Keeps the owner alive, because a reducer may have made it only for the pickle."""
        self._ranges.append(span)
        self._owners.append(owner)

    @contextlib.contextmanager
    def unless_it_raises(self) -> Iterator[None]:
        """Keeps what is added meanwhile only if no exception ends that."""
        count = len(self._ranges)
        try:
            yield
        except BaseException:
            del self._ranges[count:], self._owners[count:]
            raise

    def ranges(self, is_wanted: Callable[[Any], bool]) -> list[Range]:
        """Those whose owners are wanted."""
        return [span for span, owner in zip(self._ranges, self._owners, strict=True) if is_wanted(owner)]

    def regions(self) -> list[Range]:
        return merged(self._ranges)


def merged(ranges: Iterable[tuple[int, ...]]) -> list[Range]:
    regions: list[Range] = []
    for start, end, *_ in sorted(ranges):
        if not regions or start > regions[-1][1]:
            regions.append((start, end))
        elif end > regions[-1][1]:
            regions[-1] = regions[-1][0], end
    return regions


class Snapshot:
    """A segment with copies of some regions. It is never rewritten, because an iterator may still map it."""

    def __init__(self, regions: tuple[Range, ...]) -> None:
        self._regions = regions
        self.offsets, size = [], 0
        for start, end in regions:
            self.offsets.append(size + (start - size) % _ALIGNMENT)  # Items stay aligned as they were.
            size = self.offsets[-1] + end - start
        self.segment = new_segment(size, "the dataset's arrays")
        places = zip(self.offsets, regions, strict=True)
        self._table = array.array("Q", [number for offset, region in places for number in (offset, *region)])
        self.segment.write_regions(self._table)

    def is_current(self) -> bool:
        # Every byte is compared, because no version counter sees writes through NumPy.
        return self.segment.equals_regions(self._table)

    def write_back(self) -> None:
        """Gives the trainer's memory these bytes again."""
        import ctypes

        for offset, (start, end) in zip(self.offsets, self._regions, strict=True):
            if not self.segment.equals(offset, _native.view_of_memory(start, end - start)):
                ctypes.memmove(start, _native.address_of(self.segment) + offset, end - start)


class Manifest(NamedTuple):
    """Tells a worker where each region lies."""

    segments: list[tuple[str, int]]
    regions: list[tuple[int, int, int, int]]  # Start, end, segment and offset, in the order of their addresses.
    read_only: bool


class _Mapped(NamedTuple):
    starts: list[int]  # Each region's address in the trainer.
    memory: list[memoryview]


# In a worker: the dataset's regions, and then those of each reply that it is loading.
_opened: list[_Mapped] = []
_of_replies: list[_Mapped] = []  # Those of this iterator's earlier replies.


def region_at(address: int) -> tuple[int, memoryview]:
    """In a worker: the region that holds this address of the trainer, and where that region starts."""
    for starts, memory in (_opened[-1], _opened[0], *_of_replies):
        at = bisect.bisect_right(starts, address) - 1
        if at >= 0 and address < starts[at] + len(memory[at]):
            return starts[at], memory[at]
    raise LookupError("an array's memory has not been sent")


def keep_open() -> None:
    """Lets later replies hold views of the memory that was opened last, until the iterator ends."""
    _of_replies.append(_opened[-1])
    undo.later(_of_replies.clear)


def memory_of(span: Range) -> memoryview:
    if span[0] == span[1]:
        return memoryview(bytearray())
    start, memory = region_at(span[0])
    return memory[span[0] - start : span[1] - start]


@contextlib.contextmanager
def opened(manifest: Manifest) -> Iterator[list[_native.Segment]]:
    """In a worker: maps the segments afresh, so that earlier writes are gone.

    Afterwards the arrays keep their own segments mapped.
    """
    segments: list[Any] = [_native.Segment.open(name, size, not manifest.read_only) for name, size in manifest.segments]
    views = [memoryview(segment) for segment in segments]
    memory = [views[segment][offset : offset + end - start] for start, end, segment, offset in manifest.regions]
    _opened.append(_Mapped([region[0] for region in manifest.regions], memory))
    try:
        yield segments
    finally:
        _opened.pop()


_recent: "weakref.WeakValueDictionary[tuple[Range, ...], Snapshot]" = weakref.WeakValueDictionary()


def new_segment(size: int, purpose: str) -> _native.Segment:
    try:
        return _native.Segment(size)
    except (MemoryError, OSError):  # Idle hosts also hold descriptors.
        pools.free_idle()
    try:
        return _native.Segment(size)
    except MemoryError as error:
        raise MemoryError(
            f"out of memory: {purpose} need {size} bytes of shared memory ({error}), even with idle workers and memory "
            f"freed; {_native.describe_system_memory()}. Keep large data in a file and open it with np.memmap."
        ) from None


def share(data: Any, purpose: str) -> tuple[_native.Segment, Place]:
    """Copies the bytes into a segment of their own."""
    segment = new_segment(max(len(data), 1), purpose)
    segment.write(0, data)
    return segment, Place(segment.name, segment.size, len(data))


def view_of(place: Place) -> memoryview:
    return memoryview(_native.Segment.open(place.segment, place.size, False))[: place.length]


def take(
    spans: Spans, workers: int, mapped: Sequence[Sequence[tuple[int, ...]]] = ()
) -> tuple[Manifest, list[Snapshot]]:
    """Copies the spans, or reuses the snapshots that someone still holds and whose bytes are unchanged.

    `mapped` are the regions of each program that the worker has run. What lies in one must be that same memory there.
    """
    regions = [each for each in spans.regions() if not any(lies_in(regions, each) for regions in mapped)]
    groups: list[tuple[Range, ...]] = [(region,) for region in regions if region[1] - region[0] >= _LARGE]
    if small := tuple(region for region in regions if region[1] - region[0] < _LARGE):
        groups.append(small)

    snapshots, places = [], []
    for number, group in enumerate(groups):
        snapshot = _recent.get(group)
        if snapshot is None or not snapshot.is_current():
            snapshot = _recent[group] = Snapshot(group)
        snapshots.append(snapshot)
        places += [(*region, number, offset) for region, offset in zip(group, snapshot.offsets, strict=True)]

    segments = [(snapshot.segment.name, snapshot.segment.size) for snapshot in snapshots]
    # Windows charges each copy-on-write view in full, whether or not it is written.
    read_only = workers * sum(size for _, size in segments) > _native.commit_headroom() // 2
    return Manifest(segments, sorted(places), read_only), snapshots
