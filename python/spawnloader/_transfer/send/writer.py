"""Writes objects as a program for a host. One that cannot be reduced stays in the trainer."""

import copyreg
import enum
import functools
import sys
from collections.abc import Container, Sequence
from types import BuiltinFunctionType, CellType, ModuleType
from typing import Any

from spawnloader import _native
from spawnloader._compat import torch_names
from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import attributes_of, found_by_name, lookup, slot_names
from spawnloader._core.pickling import Call, Reduction
from spawnloader._transfer import caches, instances, modules, own_ways, packages, registry
from spawnloader._transfer.context import Context
from spawnloader._transfer.imports import deferred
from spawnloader._transfer.receive import rebuild
from spawnloader._transfer.remote import placeholder
from spawnloader._transfer.send import definitions
from spawnloader._transfer.send.definitions import Lazy
from spawnloader._transfer.send.reach import Reach

# Each process has one of these. Copying `random._inst`, as `from random import shuffle` would, gives every worker the
# same numbers. pandas marks a missing object with np.nan.
_SINGLETONS = (
    *(("random", "_inst"), ("numpy.random.mtrand", "_rand"), ("torch", "default_generator"), ("loguru", "logger")),
    *(("os", "environ"), ("sys", "stdout"), ("sys", "stderr"), ("sys", "stdin"), ("numpy", "nan"), ("math", "nan")),
    *(("sys", "modules"), ("sys", "path"), ("sys", "argv"), ("builtins", "Ellipsis"), ("builtins", "NotImplemented")),
)
_homes: dict[str, str] = {}  # Where a search of all modules last found each name.


class Program:
    """What a host runs to get some objects. Later programs can refer to those objects."""

    def __init__(self, earlier: Sequence["Program"], graph: _native.StateGraph | None, marks_nodes: bool) -> None:
        self.native: _native.ProgramWriter = _native.ProgramWriter(
            [each.native for each in earlier], graph, marks_nodes
        )
        self.graph = graph
        self.objects: list[Any] = []
        self.regions: Sequence[tuple[int, ...]] = ()  # For the dataset's program: the memory of its arrays.


class Writer:
    """`large`, `substitute`, `class_to_write` and `reduce` are the hooks of `_native.ProgramWriter`."""

    large = sys.maxsize  # `substitute` hears of the containers of at least this length.

    def __init__(self, program: Program, context: Context, code: Reach, stays: Container[int] = ()) -> None:
        """`stays` holds the ids of objects that must be left behind although they pickle."""
        self.program, self.context, self.code, self._stays = program, context, code, stays
        self.left: list[tuple[Any, Exception]] = []
        self.doubted: dict[type, list[Any]] = {}  # The objects whose own way to pickle may lose something.
        self.reduced: dict[int, tuple[Any, registry.Entry]] | None = None  # For explain().
        self._chosen: dict[type, registry.Reduce] = {each: each.__reduce__ for each in (Call, Reduction, Lazy)}
        self.has_early_classes = False
        self._singletons = _singletons()

    def write(self, value: Any) -> None:
        """The host's stack gets two values: this one, and one that only stands for the rest of the user's code."""
        with self.context.entered():
            for each in (value, Lazy(self.code.rest)):
                self.program.native.write(each, self.program.objects, self)

    def substitute(self, value: Any) -> tuple[bool, Any] | None:
        """Hears of library objects. It may give whether the host makes a copy, and a reduction."""
        return (False, self._singletons[id(value)]) if id(value) in self._singletons else None

    def class_to_write(self, kind: type) -> Any:
        """An instance is written as this and its `__dict__`. With None, `reduce` is asked for each."""
        is_plain = self.has_only_a_dict(kind) and not (instances.has_own_hash(kind, object) or self._stays)
        return kind if is_plain and self.is_only_state(kind) else None

    @staticmethod
    def has_only_a_dict(kind: type) -> bool:
        return instances.base_of(kind) is object and bool(kind.__dictoffset__) and not slot_names(kind)

    def is_only_state(self, kind: type) -> bool:
        """Whether copying an instance takes none of anyone's code."""
        is_special = instances.has_finalizer(kind) or packages.is_process_bound(str(kind.__module__))
        return self._reducer_for(kind) == self._copy and not is_special

    def reduce(self, value: Any) -> Any:
        if (key := id(value)) in self._singletons:
            return self._singletons[key]
        if key in self._stays:
            return self.leave(value, TransferError("a native part of it does not pickle"))
        try:
            return self._normalised(value, self._reducer_for(type(value))(value))
        except MemoryError:
            raise
        except Exception as error:
            return self.leave(value, error.with_traceback(None))

    def leave(self, value: Any, error: Exception) -> Any:
        self.left.append((value, error))
        return placeholder.for_left_object, (len(self.left) - 1,)

    def _reducer_for(self, kind: type) -> registry.Reduce:
        if kind not in self._chosen:
            self._chosen[kind] = self._choose(kind)
        return self._chosen[kind]

    def _choose(self, kind: type) -> registry.Reduce:
        last: registry.Reduce = self._by_own_way
        if issubclass(kind, (*definitions.DEFINITIONS, ModuleType, CellType)):
            return self._reduce_definition
        if kind in (int, float):
            return self._reduce_number
        if kind is BuiltinFunctionType:
            return definitions.reduce_builtin
        if issubclass(kind, enum.Enum):
            last = self._reduce_member
        elif instances.base_of(kind) and not instances.own_ways(kind):
            last = self._copy
        return functools.partial(self._reduce_by, entries, last) if (entries := registry.find(kind)) else last

    def _reduce_by(self, entries: list[registry.Entry], last: registry.Reduce, value: Any) -> Any:
        for entry in entries:
            if (reduced := entry.reduce(value)) is not NotImplemented:
                if not isinstance(reduced, tuple | str):
                    raise TypeError(f"its reducer returned {reduced!r:.80}, and not a tuple as __reduce__ does")
                if self.reduced is not None and entry.how:
                    self.reduced[id(value)] = value, entry
                if entry.reduce is copyreg.dispatch_table.get(type(value)) and not own_ways.is_known(entry.reduce):
                    self.doubted.setdefault(type(value), []).append(value)
                return instances.never_finalized(value, reduced) if registry.has_users_reducer(type(value)) else reduced
        return last(value)

    def _reduce_number(self, value: Any) -> Any:
        """For a NaN that has an identity, or an int of more than 64 bits."""
        return (float, ("nan",)) if type(value) is float else (int, (hex(value), 16))

    def _reduce_definition(self, value: Any) -> Any:
        if (reduced := self.code.reduce(value)) is not NotImplemented:
            return reduced
        if not found_by_name(value) or modules.is_users(value.__module__):
            raise TransferError(f"{value.__qualname__} is native, and no installed module has it by that name")
        return value.__module__, value.__qualname__

    def _reduce_member(self, member: enum.Enum) -> Any:
        reduced = self.code.reduce(member)
        return member.__reduce_ex__(5) if reduced is NotImplemented else reduced

    def _copy(self, value: Any) -> Any:
        return instances.never_finalized(value, instances.reduce(value, instances.base_of(type(value))))

    def _by_own_way(self, value: Any) -> Any:
        kind = type(value)
        try:
            reduced = value.__reduce_ex__(5)
        except Exception:
            if not (instances.base_of(kind) and self.program.graph and self.program.graph.number(value)):
                raise
            return self._copy(value)  # It is a library's own, so a host will mostly take its counterpart.
        if isinstance(reduced, str):
            # It stands for a global. That of the user's is the very object that is being sent.
            return self._copy(value) if instances.base_of(kind) and modules.is_users_definition(kind) else reduced
        left_out = self.context.part(own_ways.LeftOutAttributes).of(value, reduced)
        if not own_ways.keeps_everything(value, reduced, left_out):
            self.doubted.setdefault(kind, []).append(value)
        return _with_state(instances.never_finalized(value, own_ways.without_constructor(value, reduced)), left_out)

    def _normalised(self, value: Any, reduced: Any) -> Any:
        """A module's name and a qualified name, a call, or a call with a state and its setter."""
        if isinstance(reduced, str):
            reduced = _home_of(value, reduced), reduced
        if type(reduced[0]) is str:
            self.code.installed[reduced] = None
            if f"{reduced[0]}.{reduced[1]}" in torch_names.EARLY_NAMES and self.context.is_light:
                self.has_early_classes = True
            else:
                self.code.imports[reduced[0]] = None
            return reduced
        return _with_state(reduced, own_ways.LeftOut({}, {}))


def _with_state(reduced: Any, left_out: own_ways.LeftOut) -> tuple[Any, ...]:
    """A call, or a call with a state and its setter."""
    if not callable(reduced[0]) or not isinstance(reduced[1], tuple):
        raise TypeError("its way to pickle gives no function and arguments")
    padded: Any = (*reduced, None, None, None, None)
    make, arguments, state, items, pairs, setter = padded[:6]
    if setter is not None and items is None and pairs is None and not any(left_out):
        return make, tuple(arguments), state, None, None, setter
    parts = state, list(items or ()), list(pairs or ()), setter, tuple(left_out) if any(left_out) else ()
    has_parts = state is not None or any(parts[1:])
    return (make, tuple(arguments), parts, None, None, rebuild.build) if has_parts else (make, tuple(arguments))


def _singletons() -> dict[int, tuple[Any, ...]]:
    """Their reductions, by id."""
    found = ((attributes_of(sys.modules.get(module)).get(name), module, name) for module, name in _SINGLETONS)
    table = {id(value): (deferred.attribute, (module, name)) for value, module, name in found if value is not None}
    return table | {id(caches.keyword_mark()): (caches.keyword_mark, ())}


def _home_of(value: Any, name: str) -> str:
    """The installed module that has the object by this name."""
    for module in (getattr(value, "__module__", None), type(value).__module__, _homes.get(name), *list(sys.modules)):
        found = sys.modules.get(module) if isinstance(module, str) else None
        if functools.reduce(lookup, name.split("."), found) is value and not modules.is_users(str(module)):
            _homes[name] = str(module)
            return str(module)
    raise TransferError(f"no installed module has it by the name {name}")
