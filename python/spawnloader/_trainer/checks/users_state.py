"""Keeps apart, in the trainer, what each worker does to the user's objects and to unknown packages."""

import array
import contextlib
import dataclasses
import functools
import io
import random
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
import torch

from spawnloader import _native
from spawnloader._compat import torch_internals
from spawnloader._core import random_state
from spawnloader._core.introspection import attributes_of, is_a
from spawnloader._core.messages import UserObjects
from spawnloader._trainer.checks import native_copies
from spawnloader._transfer import modules, packages
from spawnloader._transfer.state import contents, kinds, opencv_generator, settings

# For each node that a worker has changed, its contents before and after.
Changes = dict[int, tuple[contents.Contents, contents.Contents]]
_LARGEST_ORDERED_SET = 1000
_MOST_COPIED_BYTES = 1 << 20  # Buffers are copied four times for each batch.


@dataclasses.dataclass
class WorkersPart:
    changes: Changes
    native_states: list[Any] = dataclasses.field(default_factory=list)
    orders: list[set[Any]] = dataclasses.field(default_factory=list)
    modules: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those that only it has imported.


class UsersState:
    def __init__(self, objects: UserObjects, namespaces: list[dict[str, Any]], is_used: Callable[[Any], bool]) -> None:
        """Only those globals are looked into for which `is_used` holds."""
        self.graph = graph = _graph_of(objects, namespaces, is_used)
        natives = [
            graph.object(node) for node in range(len(graph)) if graph.kind(node) in (kinds.OPAQUE, kinds.WILDCARD)
        ]
        self.copies = native_copies.NativeCopies(graph, natives)
        self._natives = _native_states(natives)
        sets = (graph.object(node) for node in range(len(graph)) if graph.kind(node) == kinds.SET)
        self._sets = [each for each in sets if len(each) < _LARGEST_ORDERED_SET]

    def follows(self, value: Any) -> bool:
        return (node := self.graph.number(value)) is not None and self.graph.kind(node) > kinds.FIXED

    def new_part(self) -> WorkersPart:
        return WorkersPart(self.copies.for_a_worker())

    @contextlib.contextmanager
    def changed_by(self, part: WorkersPart) -> Iterator[None]:
        """Applies a worker's part. Afterwards it updates the part, and takes it back."""
        graph = self.graph
        for node in graph.changed():
            graph.record(node, *graph.current(node))
        own, loaded = [read() for read, _ in self._natives], set(sys.modules)
        orders = _orders_of(self._sets)
        try:
            apply(graph, part.changes)
            _set_orders(self._sets, part.orders)
            sys.modules.update({name: each for name, each in part.modules.items() if name not in loaded})
            for (_, write), state in zip(self._natives, part.native_states, strict=False):
                write(state)
            yield
        finally:
            new = [name for name in sys.modules.keys() - loaded if name in part.modules or can_be_unloaded(name)]
            part.modules = {name: sys.modules.pop(name) for name in new}
            part.orders, part.changes = _orders_of(self._sets), _take_back(graph)
            _set_orders(self._sets, orders)
            part.native_states = [read() for read, _ in self._natives]
            for (_, write), state in zip(self._natives, own, strict=True):
                write(state)


def _graph_of(
    objects: UserObjects, namespaces: list[dict[str, Any]], is_used: Callable[[Any], bool]
) -> _native.StateGraph:
    roots: list[Any] = []
    graph = _native.StateGraph(roots, kinds.Rules(of_libraries=False))
    values = [each for namespace in namespaces for each in list(namespace.values()) if not is_a(each, ModuleType)]
    loaded = list(sys.modules.items())
    roots += *objects, *filter(is_used, values)
    roots += (each for name, each in loaded if packages.can_be_unloaded(name) and not modules.is_users(name))
    graph.record(0, *graph.current(0))
    done = 0
    while done < len(graph):  # The graph does not lead from an object to its class, or to that one's bases.
        found, done = [graph.object(node) for node in range(done, len(graph))], len(graph)
        classes = {id(each): each for each in (*map(type, found), *(each for each in found if is_a(each, type)))}
        natives = (each for each in found if graph.kind(graph.number(each) or 0) == kinds.OPAQUE)
        roots += (attributes_of(each) for each in natives if _is_followed(type(each)))
        roots += (base for each in classes.values() for base in each.__mro__ if graph.number(base) is None)
        graph.record(0, *graph.current(0))
    for value in values:
        if graph.number(value) is None:  # Such as the model, which is large, and which other threads may change.
            graph.seal(value)
    roots += namespaces
    graph.record(0, *graph.current(0))
    return graph


def _is_followed(kind: type) -> bool:
    return modules.is_users_definition(kind) or packages.can_be_unloaded(str(kind.__module__))


def _native_states(natives: list[Any]) -> list[settings.Access]:
    """How to read and set those of these objects, and those of the process."""
    found = [access for each in natives if (access := _access_to(each))]
    found += [(random_state.capture, random_state.restore), (torch.get_num_threads, torch.set_num_threads)]
    found += _smallest_buffers(natives)
    found += settings.cheap_modes()
    if "cv2" in sys.modules:
        found.append((opencv_generator.capture, opencv_generator.apply))
    if torch.cuda.is_initialized():
        found.append((torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all))
    return found


def _smallest_buffers(natives: list[Any]) -> Iterator[settings.Access]:
    """The memory of the arrays and tensors among these objects, as much of it as may be copied."""
    found: dict[int, tuple[int, settings.Access]] = {}
    for each in natives:
        if type(each) is np.ndarray:
            root = each.base if type(each.base) is np.ndarray else each
            if root.flags.owndata and root.flags.writeable:
                found[id(root)] = root.nbytes, (root.copy, functools.partial(np.copyto, root))
        elif type(each) is torch.Tensor and torch_internals.is_plain(each) and not each.is_shared():
            storage = each.untyped_storage()
            found[storage.data_ptr()] = storage.nbytes(), (storage.clone, functools.partial(_write_storage, storage))
    total = 0
    for size, access in sorted(found.values(), key=lambda each: each[0]):
        if (total := total + size + 200) <= _MOST_COPIED_BYTES:
            yield access


def _write_storage(storage: Any, copy: Any) -> None:
    """An unchanged one may be a file that is mapped for reading."""
    now, wanted = torch_internals.storage_bytes(storage), torch_internals.storage_bytes(copy)
    if len(now) == len(wanted) and not torch.equal(now, wanted):
        now.copy_(wanted)


def _orders_of(sets: list[set[Any]]) -> list[set[Any]]:
    return [contents.layout_of(each) for each in sets]


def _set_orders(sets: list[set[Any]], copies: list[set[Any]]) -> None:
    """Taking a change back gives a set its members, but not their order."""
    for each, copy in zip(sets, copies, strict=False):
        if {*map(id, set.__iter__(each))} == {*map(id, copy)}:
            _native.copy_set(each, copy)


def can_be_unloaded(name: str) -> bool:
    return modules.is_users(name) or packages.can_be_unloaded(name)


def _access_to(value: Any) -> settings.Access | None:
    if is_a(value, random.Random) and not is_a(value, random.SystemRandom):
        return value.getstate, value.setstate
    if is_a(value, np.random.RandomState | torch.Generator):
        return value.get_state, value.set_state
    if is_a(value, np.random.Generator):
        return lambda: value.bit_generator.state, lambda state: setattr(value.bit_generator, "state", state)
    if type(value) in (bytearray, array.array) and len(value) <= _MOST_COPIED_BYTES:
        return lambda: value[:], lambda state: value.__setitem__(slice(None), state)
    if type(value) in (io.BytesIO, io.StringIO) and not value.closed and len(value.getvalue()) <= _MOST_COPIED_BYTES:
        return value.__getstate__, value.__setstate__
    if is_a(value, io.BufferedReader | io.BytesIO | io.StringIO) and not value.closed and value.seekable():
        return lambda: None if value.closed else value.tell(), lambda at: None if value.closed else value.seek(at)
    return None


def apply(graph: _native.StateGraph, changes: Changes) -> None:
    for node, (before, after) in changes.items():
        if graph.object(node) is not None:
            contents.write(graph, node, contents.merge(graph.kind(node), before, after, contents.current(graph, node)))


def _take_back(graph: _native.StateGraph) -> Changes:
    changes = {node: (contents.recorded(graph, node), contents.current(graph, node)) for node in graph.changed()}
    for node, (before, _) in changes.items():
        contents.write(graph, node, before)
    return changes
