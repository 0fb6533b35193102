"""Finds how an object is reached, as the user would write it: `dataset.readers[0].handle`."""

import collections
import contextlib
import functools
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from spawnloader._core.introspection import attributes_of, is_a, is_constant, is_dunder, package_of, slots_of
from spawnloader._transfer.plan import Step

_LONGEST_CONTAINER = 10_000
_MOST_OBJECTS = 50_000


class Node(NamedTuple):
    value: Any
    step: Step  # For a root, "" and its name.
    parent: "Node | None"

    def chain(self) -> list["Node"]:
        """The nodes from the root to this one."""
        nodes = [self]
        while (parent := nodes[-1].parent) is not None:
            nodes.append(parent)
        return nodes[::-1]

    def path(self) -> str:
        steps = [each.step for each in self.chain()]
        return "".join(f"[{reprlib.repr(key)}]" if kind == "[" else f"{kind}{key}" for kind, key in steps)


def _parts(value: Any) -> Iterator[tuple[Step, Any]]:
    kind = type(value)
    if is_a(value, dict | list | tuple | set | frozenset | collections.deque):
        base: Any = next(
            each for each in (dict, list, tuple, set, frozenset, collections.deque) if issubclass(kind, each)
        )
        pairs = dict.items(value) if base is dict else enumerate(base.__iter__(value))
        if base.__len__(value) <= _LONGEST_CONTAINER:
            yield from ((("[", key), item) for key, item in pairs)
    elif kind is FunctionType:
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It is empty.
                yield (".<closure>.", name), cell.cell_contents
        yield (".", "__defaults__"), value.__defaults__
    elif kind is MethodType:
        yield (".", "__self__"), value.__self__
    elif kind is functools.partial:
        yield from (((".", name), getattr(value, name)) for name in ("func", "args", "keywords"))
    if is_a(value, ModuleType) or (is_a(value, type) and package_of(value) in sys.stdlib_module_names):
        return
    yield from (((".", name), item) for name, item in attributes_of(value).items() if not is_dunder(str(name)))
    yield from (((".", name), item) for name, item in slots_of(value).items())
    if kind.__module__ == "__main__":
        yield (".", "__class__"), kind


def walk(roots: Iterable[tuple[Any, Any]], enters: Callable[[Any], bool] = lambda _: True) -> Iterator[Node]:
    """The objects that the roots reach, nearest first. It skips very long containers, and ends after a fixed number."""
    queue = collections.deque(Node(value, ("", name), None) for name, value in roots)
    seen: dict[int, Node] = {}
    while queue and len(seen) < _MOST_OBJECTS:
        if id((node := queue.popleft()).value) not in seen:
            seen[id(node.value)] = node
            yield node
            if enters(node.value):
                # Paths only serve guesses and reports, so an object that cannot be read just has no parts.
                with contextlib.suppress(Exception):
                    queue += [Node(part, step, node) for step, part in _parts(node.value) if not is_constant(part)]


def find(
    roots: Iterable[tuple[Any, Any]], ids: Collection[int], enters: Callable[[Any], bool] = lambda _: True
) -> dict[int, Node]:
    found = {}
    for node in walk(roots, enters) if ids else ():
        if id(node.value) in ids:
            found[id(node.value)] = node
            if len(found) == len(ids):
                break
    return found
