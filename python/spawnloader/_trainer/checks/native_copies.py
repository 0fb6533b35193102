"""Gives each worker that the trainer stands in for its own copy of a native object whose changes cannot be undone.

Those are iterators, and the blocks of pandas' tables.
"""

import collections
import io
import itertools
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from spawnloader import _native
from spawnloader._core.introspection import is_a, package_of
from spawnloader._transfer import instances, iterators
from spawnloader._transfer.state import contents, kinds

_MOST_REPLAYED = 1000  # Items that are kept only so that the next epoch starts where this one did.


class Replay:
    """A copy of an iterator that cannot be copied, such as a generator. It gives the items that another has read."""

    def __init__(self, source: Any) -> None:
        self._source: Iterator[Any]
        self._items: collections.deque[Any]
        self._copies: weakref.WeakSet[Replay]
        if type(source) is Replay:
            self._source, self._items, self._copies = source._source, collections.deque(source._items), source._copies
        else:
            self._source, self._items = source, collections.deque(maxlen=_MOST_REPLAYED)
            self._copies = weakref.WeakSet()
        self._copies.add(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_source"), name)

    def __iter__(self) -> "Replay":
        return self

    def __next__(self) -> Any:
        if not self._items:
            item = next(self._source)
            for each in self._copies:
                each._items.append(item)
        return self._items.popleft()


class NativeCopies:
    def __init__(self, graph: _native.StateGraph, natives: list[Any]) -> None:
        self._graph = graph
        self._found = {id(each): each for each in natives if _is_iterator(each) or _is_table(each)}
        nodes = range(len(graph) if self._found else 0)
        holders = {node: held for node in nodes if (held := self._found.keys() & map(id, graph.recorded(node)[1]))}
        self._holders = [node for node in holders if graph.kind(node) != kinds.FIXED]
        fixed = {key for node, held in holders.items() if graph.kind(node) == kinds.FIXED for key in held}
        # Reading one of these here takes its items from the trainer.
        self.uncopyable = [each for key, each in self._found.items() if key in fixed or not _can_be_copied(each)]

    def replay(self, sources: list[Any]) -> None:
        """Puts a `Replay` in the place of each, for good."""
        replays = {id(each): Replay(each) for each in sources}
        for node, (_, after) in self._changes(replays).items() if replays else ():
            contents.write(self._graph, node, after)
            contents.record(self._graph, node, after)
        self._found = {key: each for key, each in self._found.items() if key not in replays}
        self._found |= {id(each): each for each in replays.values()}
        self.uncopyable = [each for each in self.uncopyable if id(each) not in replays]

    def for_a_worker(self) -> dict[int, tuple[contents.Contents, contents.Contents]]:
        """The changes that give one worker its own."""
        left = set(map(id, self.uncopyable))
        return self._changes({key: _copy(each) for key, each in self._found.items() if key not in left})

    def _changes(self, new: dict[int, Any]) -> dict[int, tuple[contents.Contents, contents.Contents]]:
        swap: Callable[[Any], Any] = lambda value: new.get(id(value), value)  # noqa: E731
        changes = {}
        for node in self._holders:
            before = contents.recorded(self._graph, node)
            attributes = {name: swap(each) for name, each in before.attributes.items()}
            changes[node] = before, contents.Contents(attributes, [(swap(k), swap(v)) for k, v in before.items])
        return changes


def _is_iterator(value: Any) -> bool:
    kind = type(value)
    return kind is Replay or (hasattr(kind, "__next__") and instances.is_native(kind) and not is_a(value, io.IOBase))


def _is_table(value: Any) -> bool:
    return package_of(type(value)) == "pandas" and type(value).__name__.endswith("BlockManager")


def _can_be_copied(iterator: Any) -> bool:
    try:
        _copy(iterator)
    except Exception:
        return False
    return True


def _copy(value: Any) -> Any:
    """It copies the iterators that this one reads from, and not their items."""
    if type(value) is tuple:
        return tuple(map(_copy, value))
    if type(value) is Replay:
        return Replay(value)
    if _is_table(value):
        return value.copy(deep=False)
    if not _is_iterator(value):
        return value
    parts: Any = (*iterators.reduce(value), None)
    make, arguments, state = parts[:3]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 says that itertools will stop pickling.
        made = make(*_copy(arguments))
        if state is not None:
            made.__setstate__((list(state[0]), state[1]) if type(value) is itertools.cycle else _copy(state))
    return made
