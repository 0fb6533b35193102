"""Finds the part of an object that cannot be pickled, and the path to it."""

import copyreg
import pickle
import reprlib
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from spawnloader._core.errors import TransferError
from spawnloader._transfer.definitions import found_by_name

_ATOMS = frozenset([type(None), bool, int, float, str, bytes, bytearray, pickle.PickleBuffer])
_FIX = "Make it in the worker instead: in worker_init_fn, or on first use in __getitem__"


class Fault(NamedTuple):
    path: str
    kind: type
    error: BaseException

    def explain(self, root: str) -> str:
        text = f"{root}{self.path} (a {self.kind.__qualname__}) cannot be sent to a worker: {self.error}"
        return text if isinstance(self.error, TransferError) and ": " in str(self.error) else f"{text}. {_FIX}"


class Walker:
    """Takes objects apart as the pickler would."""

    def __init__(self, reduce: Callable[[Any], Any], excuse: Callable[[Any, Fault], bool]) -> None:
        """`excuse` may accept an object that has a fault, because it has another way to get it there."""
        self._reduce = reduce
        self._excuse = excuse
        self._sound: dict[int, Any] = {}

    def find_fault(self, root: Any) -> Fault | None:
        seen: dict[int, Any] = {}
        # With a stack of its own, because the pickler nests deeper than a Python function may.
        stack: list[tuple[str, Any, Iterator[tuple[str, Any]]]] = [("", None, iter([("", root)]))]
        while stack:
            try:
                step = next(stack[-1][2], None)
            except Exception as error:
                if fault := self._unwind(stack, seen, error):
                    return fault
                continue
            if step is None:
                stack.pop()
            elif id(step[1]) not in seen and id(step[1]) not in self._sound:
                seen[id(step[1])] = step[1]
                stack.append((step[0], step[1], self._parts(step[1])))
        self._sound.update(seen)
        return None

    def _unwind(self, stack: list[Any], seen: dict[int, Any], error: Exception) -> Fault | None:
        fault = Fault("", type(stack[-1][1]), error)
        while len(stack) > 1:
            label, value, _ = stack.pop()
            if self._excuse(value, fault):
                return None
            del seen[id(value)]
            fault = fault._replace(path=label + fault.path)
        return fault

    def _parts(self, value: Any) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if kind in _ATOMS:
            return
        if kind in (list, tuple, set, frozenset):
            yield from ((f"[{n}]", item) for n, item in enumerate(value) if type(item) not in _ATOMS)
        elif kind is dict:
            yield from _items(iter(value.items()))
        else:
            yield from self._reduced_parts(value)

    def _reduced_parts(self, value: Any) -> Iterator[tuple[str, Any]]:
        reduced = self._reduce(value)
        if reduced is NotImplemented:
            if isinstance(value, type | FunctionType):
                reduced = ""
            else:
                reducer = copyreg.dispatch_table.get(type(value))
                reduced = reducer(value) if reducer else value.__reduce_ex__(5)
        if isinstance(reduced, str):
            if not found_by_name(value):
                pickle.dumps(value)
            return
        function, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        yield from _attributes(state, value)
        yield from ((f"[{n}]", item) for n, item in enumerate(items or ()) if type(item) not in _ATOMS)
        yield from _items(pairs or iter(()))
        yield from (("", part) for part in _flattened((function, arguments)))


def _flattened(parts: tuple[Any, ...]) -> Iterator[Any]:
    """A reduction's own tuples are no part of a path that the user would know."""
    for part in parts:
        yield from _flattened(part) if type(part) is tuple else [part]


def _items(pairs: Iterator[tuple[Any, Any]]) -> Iterator[tuple[str, Any]]:
    for key, item in pairs:
        if type(key) not in _ATOMS:
            yield ".keys()", key
        if type(item) not in _ATOMS:
            yield f"[{reprlib.repr(key)}]", item


def _attributes(state: Any, owner: Any) -> Iterator[tuple[str, Any]]:
    if type(state) is tuple:
        for part in state:
            yield from _attributes(part, owner)
    elif type(state) is dict:
        for key, item in state.items():
            closure = type(owner) is FunctionType and type(key) is int
            yield f".<closure>.{owner.__code__.co_freevars[key]}" if closure else f".{key}", item
    else:
        yield "", state
