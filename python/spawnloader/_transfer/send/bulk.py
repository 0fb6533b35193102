"""Writes large plain data as programs of their own, which later iterators use again while neither side changes it."""

import contextlib
import sys
import weakref
from typing import Any

from spawnloader import _native
from spawnloader._transfer import snapshots
from spawnloader._transfer.send.writer import Program, singletons

SHORTEST = 2000  # A container of this length is worth it.
_MOST_PROGRAMS = 4


class _NotPlain(Exception):  # noqa: N818
    pass


class _PlainHooks:
    """They refuse all but numbers, strings, and the lists, tuples, dicts and sets that no library holds."""

    large = sys.maxsize

    def __init__(self) -> None:
        self._singletons = singletons()

    def substitute(self, value: Any) -> None:
        if type(value) not in (tuple, frozenset):
            raise _NotPlain

    def is_plain(self, _kind: type) -> bool:
        return False

    def reduce(self, value: Any) -> Any:
        if type(value) is not float or id(value) not in self._singletons:
            raise _NotPlain
        return self._singletons[id(value)][1]  # It is a named NaN.


class Bulk(Program):
    def __init__(self, roots: list[Any], earlier: list["Bulk"], graph: _native.StateGraph) -> None:
        super().__init__(earlier, graph, False)
        self.roots, self.earlier, hooks = roots, earlier, _PlainHooks()
        for root in roots:
            with contextlib.suppress(_NotPlain):
                self.native.write(root, self.objects, hooks)
        self.fingerprint = _native.fingerprint(self.objects)
        self.segment, self.place = snapshots.share(self.native.program(), "the dataset's Python objects")
        self.native.forget_program()

    def is_current(self, earlier: list["Bulk"]) -> bool:
        return self.earlier == earlier and self.fingerprint == _native.fingerprint(self.objects) != 0


_recent: "weakref.WeakValueDictionary[tuple[int, ...], Bulk]" = weakref.WeakValueDictionary()


def segments_in_use() -> set[str]:
    return {each.place.segment for each in list(_recent.values())}


def programs_for(roots: list[Any], graph: _native.StateGraph) -> list[Bulk]:
    """The longest come first and apart, so that a change in a shorter one leaves them as they are."""
    roots = sorted(roots, key=len, reverse=True)
    groups = [[each] for each in roots[: _MOST_PROGRAMS - 1]] + [roots[_MOST_PROGRAMS - 1 :]]
    programs: list[Bulk] = []
    for group in filter(None, groups):
        found = _recent.get(key := tuple(map(id, group)))
        if found is None or not found.is_current(programs):
            found = _recent[key] = Bulk(group, programs.copy(), graph)
        if found.objects:
            programs.append(found)
    return programs
