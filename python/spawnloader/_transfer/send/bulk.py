"""Writes large containers as programs of their own, which later iterators use again while neither side changes them."""

import contextlib
import datetime
import itertools
import pathlib
import pickle
import sys
import weakref
from types import BuiltinFunctionType, FunctionType
from typing import Any

from spawnloader import _native
from spawnloader._core.introspection import is_a, package_of
from spawnloader._core.pickling import Call
from spawnloader._transfer import instances, registry, snapshots
from spawnloader._transfer.context import Context
from spawnloader._transfer.plan import BulkPlace
from spawnloader._transfer.receive import bulk
from spawnloader._transfer.send.reach import Reach
from spawnloader._transfer.send.writer import Program, Writer

SHORTEST = 2000  # A container of this length is worth it.
_MOST_PROGRAMS = 4
_LARGEST_ARRAY = 64 << 10  # Each host compares the bytes after each epoch. A larger array is sooner sent again.
_KEYS = frozenset([type(None), bool, int, float, str, bytes])
_IMMUTABLE = frozenset(
    [
        *(int, float, complex, range, datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
        *(datetime.timezone, pathlib.PosixPath, pathlib.WindowsPath, pathlib.PurePosixPath, pathlib.PureWindowsPath),
    ]
)
_PACKAGES_THAT_MAKE_THEM = ("builtins", "datetime", "numpy", "pathlib", "spawnloader")


class _NotKept(Exception):  # noqa: N818
    pass


class _Writer(Writer):
    """It refuses whatever could change without `_native.fingerprint` or a snapshot showing that."""

    def __init__(self, program: Program, has_arrays: bool) -> None:
        super().__init__(program, Context(), Reach(False))
        self._has_arrays = has_arrays
        self.blanks: dict[type, Call | None] = {}

    def substitute(self, value: Any) -> None:
        if type(value) not in (tuple, frozenset) and not self._is_immutable(value):
            raise _NotKept

    def class_to_write(self, kind: type) -> Any:
        return self._blank_for(kind) if self.has_only_a_dict(kind) else None

    def reduce(self, value: Any) -> Any:
        kind = type(value)
        if (blank := self._blank_for(kind)) is not None:
            make, arguments, *rest = instances.reduce(value, instances.base_of(kind))
            return make, (blank, *arguments[1:]), *rest
        if not (self._is_immutable(value) or (self._has_arrays and _is_small_array(value))):
            raise _NotKept
        return super().reduce(value)

    def leave(self, value: Any, error: Exception) -> Any:
        raise _NotKept

    def is_record(self, kind: type) -> bool:
        return self.is_only_state(kind) and instances.base_of(kind) in (object, tuple) and kind is not object

    def _blank_for(self, kind: type) -> Call | None:
        if kind not in self.blanks:
            layout = _layout_of(kind) if self.is_record(kind) else None
            self.blanks[kind] = Call(bulk.blank_class, layout) if layout and bulk.can_take_class(layout, kind) else None
        return self.blanks[kind]

    def _is_immutable(self, value: Any) -> bool:
        kind = type(value)
        if kind is Call or (kind in _IMMUTABLE and not registry.has_users_reducer(kind)):
            return True
        if kind is BuiltinFunctionType or is_a(value, type | FunctionType):
            return package_of(value) in _PACKAGES_THAT_MAKE_THEM and self.code.goes_by_name(value)
        if package_of(kind) != "numpy" or registry.has_users_reducer(kind):
            return False
        numpy = sys.modules["numpy"]
        if issubclass(kind, numpy.dtype):
            return not (value.hasobject or value.kind == "V" or value.metadata)
        return issubclass(kind, numpy.generic) and not issubclass(kind, numpy.void)


def _is_small_array(value: Any) -> bool:
    kind, owner = type(value), value
    if package_of(kind) != "numpy" or kind is not sys.modules["numpy"].ndarray or registry.has_users_reducer(kind):
        return False
    while type(owner) is kind:
        owner = owner.base
    is_private = type(owner) in (type(None), bytes)
    return is_private and not value.dtype.hasobject and 0 < value.nbytes <= _LARGEST_ARRAY and value.flags.forc


def _layout_of(kind: Any) -> bulk.Layout:
    levels = []
    while kind not in (object, tuple):
        slots = vars(kind).get("__slots__")
        levels.append((kind.__name__, (slots,) if isinstance(slots, str) else slots and tuple(slots)))
        kind = kind.__base__
    return kind, tuple(reversed(levels))


class Bulk(Program):
    """It holds none of a root that has anything in it which cannot be kept."""

    def __init__(
        self, roots: list[Any], earlier: list["Bulk"], graph: _native.StateGraph, workers: int, has_arrays: bool
    ) -> None:
        super().__init__(earlier, graph, False)
        self.earlier = earlier
        writer = _Writer(self, has_arrays)
        with writer.context.entered():
            for root in roots:
                with contextlib.suppress(_NotKept), writer.context.spans.unless_it_raises():
                    self.native.write(root, self.objects, writer)
        self.imports, self.installed = writer.code.imports, writer.code.installed
        # One instance of each class of records, and what the host makes its instances of.
        instance_of = dict(zip(map(type, self.objects), self.objects, strict=True))
        self.records = [
            (instance_of[kind], blank) for kind, blank in writer.blanks.items() if blank and kind in instance_of
        ]
        self._kinds = [type(each) for each, _ in self.records]
        self._fingerprint = _native.fingerprint(self.objects, self._kinds)
        manifest, self.copies = snapshots.take(writer.context.spans, workers)
        self.regions = manifest.regions
        # Arrays that overlap must be sent together, or they would not in a worker.
        self.is_usable = not (
            manifest.read_only or any(snapshots.overlap(each.regions, self.regions) for each in earlier)
        )
        self.is_usable &= not self._may_hash_a_record()
        parts = [self.native.program(), pickle.dumps(manifest)]
        self._segments, places = zip(
            *(snapshots.share(each, "the dataset's Python objects") for each in parts), strict=True
        )
        self.place = BulkPlace(*places)
        self.native.forget_program()

    def _may_hash_a_record(self) -> bool:
        """A blank class has not the hash of the real one."""
        if not any(instances.has_own_hash(kind, instances.base_of(kind) or object) for kind in self._kinds):
            return False
        tables = (each for each in self.objects if type(each) in (dict, set, frozenset))
        return not _KEYS.issuperset(map(type, itertools.chain.from_iterable(tables)))

    def is_current(self, earlier: list["Bulk"]) -> bool:
        return (
            self.earlier == earlier
            and all(map(_Writer(self, False).is_record, self._kinds))
            and self._fingerprint == _native.fingerprint(self.objects, self._kinds) != 0
            and all(each.is_current() for each in self.copies)
        )


_recent: "weakref.WeakValueDictionary[tuple[int, ...], Bulk]" = weakref.WeakValueDictionary()


def segments_in_use() -> set[str]:
    return {each.place.program.segment for each in list(_recent.values())}


def programs_for(roots: list[Any], graph: _native.StateGraph, workers: int, has_arrays: bool) -> list[Bulk]:
    """The longest come first and apart, so that a change in a shorter one leaves them as they are."""
    roots = sorted(roots, key=len, reverse=True)
    groups = [[each] for each in roots[: _MOST_PROGRAMS - 1]] + [roots[_MOST_PROGRAMS - 1 :]]
    programs: list[Bulk] = []
    for group in filter(None, groups):
        found = _recent.get(key := tuple(map(id, group)))
        if found is None or (found.copies and not has_arrays) or not found.is_current(programs):
            found = Bulk(group, programs.copy(), graph, workers, has_arrays)
            if not found.is_usable:
                found = Bulk([], programs.copy(), graph, workers, False)
            _recent[key] = found
        programs.append(found)
    return programs
