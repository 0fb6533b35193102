"""Pickles objects that are linked more deeply than the pickler can recurse, such as the nodes of a graph.

Each list, dict and plain instance first goes as an empty shell. The shells are then filled one after another, innermost
first, so that no step refers to anything that is not pickled yet.
"""

import collections
import copyreg
import gc
from collections.abc import Callable, Container, Iterator
from typing import Any

from spawnloader import _native
from spawnloader._core.pickling import Call, fill_attributes, is_static
from spawnloader._transfer import finalizers

_FEWEST_FLATTENED = 30
_FIXED_CONTAINERS = (tuple, set, frozenset, collections.deque, dict, list)


class Flattener:
    def __init__(self, is_ordinary: Callable[[type], bool], excluded: Container[int]) -> None:
        self._is_ordinary, self._excluded = is_ordinary, excluded
        self._shells: dict[int, Call] = {}
        self._seen: dict[int, Any] = {}  # It keeps the objects alive, so that their ids stay theirs.

    def replace(self, value: Any) -> Call | None:
        """What to pickle in place of the value, or None."""
        if id(value) in self._seen:
            return self._shells.get(id(value))
        ordered = list(self._innermost_first(value))
        if len(ordered) < _FEWEST_FLATTENED:
            return None
        self._shells.update({id(each): shell for each, shell, _ in ordered if shell})
        steps = tuple(fill or each for each, _, fill in ordered)
        result = (value,)
        self._seen.update({id(steps): steps, id(result): result})
        return Call(_first, result, steps) if id(value) in self._shells else Call(_last, steps)

    def _innermost_first(self, root: Any) -> Iterator[tuple[Any, Call | None, Call | None]]:
        stack: list[tuple[Any, Iterator[Any]]] = [(None, iter([root]))]
        while stack:
            for value in stack[-1][1]:
                if (
                    id(value) not in self._seen
                    and id(value) not in self._excluded
                    and (found := self._take_apart(value))
                ):
                    self._seen[id(value)] = value
                    stack.append(((value, *found[:2]), iter(found[2])))
                    break
            else:
                if (finished := stack.pop()[0]) is not None:
                    yield finished

    def _take_apart(self, value: Any) -> tuple[Call | None, Call | None, Any] | None:
        """The shell, the call that fills it, and the parts. Something that has no shell goes after its parts."""
        kind = type(value)
        if kind is list:
            return Call(list), self._fill(_extend, value, *value), value
        if kind is dict:
            parts = (*value, *value.values())
            return Call(dict), self._fill(_update, value, *parts), parts
        if issubclass(kind, _FIXED_CONTAINERS):
            return None, None, gc.get_referents(value)
        if is_static(kind) or not self._is_ordinary(kind):
            return None
        try:
            make, arguments, state, items, pairs = value.__reduce_ex__(5)
        except Exception:
            return None
        if make is not vars(copyreg)["__newobj__"] or len(arguments) != 1 or items or pairs or state is None:
            return None
        return Call(_new, kind), self._fill(_set_state, value, state), (state,)

    def _fill(self, function: Callable[..., None], *arguments: Any) -> Call:
        call = Call(function, *arguments)
        parts = call.__reduce__()[1]
        self._seen[id(parts)] = parts  # This tuple is flat, so it needs no flattening itself.
        return call


def _first(result: tuple[Any], _steps: Any) -> Any:
    return result[0]


def _last(steps: tuple[Any, ...]) -> Any:
    return steps[-1]


def _new(kind: Any) -> Any:
    made = kind.__new__(kind)
    if finalizers.must_be_skipped(kind):
        _native.skip_finalizer(made)
    return made


def _extend(shell: list[Any], *items: Any) -> None:
    shell.extend(items)


def _update(shell: dict[Any, Any], *parts: Any) -> None:
    shell.update(zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True))


def _set_state(shell: Any, state: Any) -> None:
    getattr(type(shell), "__setstate__", fill_attributes)(shell, state)
