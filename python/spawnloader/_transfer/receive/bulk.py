"""Keeps a dataset's large containers in a host from one iterator to the next, while no worker changes them.

The user's classes do not outlive an iterator. So between two, a record is an instance of a blank class with the same
layout, and each iterator gives it its class again.
"""

import collections
import functools
import gc
import itertools
import pickle
from typing import Any

from spawnloader import _native
from spawnloader._transfer import snapshots, undo
from spawnloader._transfer.plan import BulkPlace
from spawnloader._transfer.receive import freezing
from spawnloader._transfer.receive.reader import Reader

Layout = tuple[type, tuple[tuple[str, tuple[str, ...] | None], ...]]  # A built-in base, and each subclass's slots.
_set_class = vars(object)["__class__"].__set__


class _Kept:
    def __init__(self, place: BulkPlace, earlier: list[list[Any]]) -> None:
        self.objects: list[Any] = []
        manifest, reader = pickle.loads(snapshots.view_of(place.manifest)), Reader()
        with snapshots.opened(manifest) as private:
            reader.run(place.program, earlier, self.objects)
        self.doubts, self.is_changed = reader.doubts, False
        self._memory = [(_native.Segment.open(each.name, each.size, False), each) for each in private]
        blanks = [each for each in self.objects if type(each) is type and each.__module__ == __name__]
        self.records = {blank: [each for each in self.objects if type(each) is blank] for blank in blanks}
        self._fingerprint = _native.fingerprint(self.objects, blanks)

    def is_intact(self) -> bool:
        return (
            not self.is_changed
            and self._fingerprint == _native.fingerprint(self.objects, list(self.records)) != 0
            and all(original.equals(0, private) for original, private in self._memory)
        )

    def blank_out(self, blank: type, kind: type) -> None:
        self.is_changed |= not {kind}.issuperset(map(type, self.records[blank]))
        _set_classes(self.records[blank], blank)


kept: dict[str, _Kept] = {}  # By the segment of the program.


def load(places: list[BulkPlace], in_use: set[str]) -> list[_Kept]:
    names = [place.program.segment for place in places]
    usable = kept.keys() & in_use
    # Each may refer to those before it, so all after a missing one are made again.
    usable -= {*itertools.dropwhile(usable.__contains__, names)}
    if stale := kept.keys() - usable:
        for name in stale:
            _drop(name)
        gc.collect()  # Otherwise their cycles would be frozen again.
    loaded: list[_Kept] = []
    for name, place in zip(names, places, strict=True):
        if name not in kept:
            kept[name] = _Kept(place, [each.objects for each in loaded])
            freezing.make_due()
        loaded.append(kept[name])
    return loaded


def drop_changed(places: list[BulkPlace]) -> None:
    """Those after a changed one go too, since they may refer to it."""
    names = [place.program.segment for place in places if place.program.segment in kept]
    for name in itertools.dropwhile(lambda name: kept[name].is_intact(), names):
        _drop(name)


def _drop(name: str) -> None:
    """Its objects are frozen, so the collector would not free their cycles."""
    del kept[name]
    freezing.unfreeze()


def blank_class(layout: Layout) -> type:
    made = layout[0]
    for name, slots in layout[1]:
        made = type(name, (made,), {"__module__": __name__} | ({} if slots is None else {"__slots__": slots}))
    return made


def can_take_class(layout: Layout, kind: type) -> bool:
    try:
        blank = blank_class(layout)
        record = blank.__new__(blank)  # type: ignore[call-overload]
        _set_class(record, kind)
        _set_class(record, blank)
    except TypeError:
        return False
    return True


def give_class(blank: type, kind: type) -> None:
    owner = next(each for each in kept.values() if blank in each.records)
    undo.later(functools.partial(owner.blank_out, blank, kind))
    _set_classes(owner.records[blank], kind)


def _set_classes(records: list[Any], kind: type) -> None:
    collections.deque(map(_set_class, records, itertools.repeat(kind)), 0)
