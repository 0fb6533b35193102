"""The pickler of a dataset. Each object goes by its reducer if it has one, and otherwise stays behind a placeholder."""

import functools
import io
import pickle
from collections.abc import Callable, Container
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import attributes_of, found_by_name, is_a
from spawnloader._core.pickling import Call, Reduction
from spawnloader._transfer import finalizers, instances, large_lists, nesting, placeholder, registry
from spawnloader._transfer.code import definitions
from spawnloader._transfer.code.baseline import CACHED_FUNCTION
from spawnloader._transfer.context import Context


class FoundLargeList(BaseException):
    """Asks for another attempt that packs lists. Looking for them costs a call for each object, so it starts off."""


class Pickler(pickle.Pickler):
    def __init__(
        self,
        context: Context,
        code: definitions.Definitions,
        stays: Container[int] = (),
        packs_lists: bool = False,
        is_deep: bool = False,
        on_reduced: Callable[[Any, registry.Entry], None] | None = None,
    ) -> None:
        """`stays` holds the ids of objects that must be left behind although they pickle."""
        self.file = io.BytesIO()
        self.left: list[tuple[Any, Exception]] = []
        self.held_lists: dict[int, Reduction | None] = {}
        self.list_names: set[tuple[str, int]] = set()  # The name under which each of those is held, with its id.
        self._context, self._code, self._stays, self._on_reduced = context, code, stays, on_reduced
        self._packs_lists = packs_lists
        self._chosen: dict[type, registry.Reduce] = {Call: _as_it_is, Reduction: _as_it_is}
        self._singletons = definitions.singletons()
        self._bases: dict[type, type] = {}  # For the classes that `instances` copies.
        self._finalized: set[type] = set()  # The classes whose `__del__` must not run for a copy.
        self._flattener = nesting.Flattener(self._is_ordinary, self.held_lists) if is_deep else None
        super().__init__(self.file, 5, buffer_callback=context.spans.add_buffer)

    def reducer_override(self, value: Any) -> Any:
        if (key := id(value)) in self._singletons:
            return self._singletons[key]
        if key in self._stays:
            return self._leave(value, TransferError("a native part of it does not pickle"))
        kind = type(value)
        reduce = self._chosen.get(kind)
        if reduce is None:
            reduce = self._chosen[kind] = self._choose(kind)
        try:
            return reduce(value)
        except (MemoryError, RecursionError):
            raise
        except Exception as error:
            return self._leave(value, error.with_traceback(None))

    def _leave(self, value: Any, error: Exception) -> Any:
        self.left.append((value, error))
        return placeholder.for_left_object, (len(self.left) - 1,)

    def _choose(self, kind: type) -> registry.Reduce:
        last: registry.Reduce = self._reduce_ordinary
        if issubclass(kind, type | FunctionType | ModuleType | CACHED_FUNCTION):
            last = self._reduce_definition
        elif kind is BuiltinFunctionType:
            last = self._reduce_builtin
        elif base := instances.base_of(kind, self._code.catalogue.is_users):
            self._bases[kind] = base
        if last == self._reduce_ordinary and finalizers.must_be_skipped(kind):
            self._finalized.add(kind)
        return functools.partial(self._reduce_by, entries, last) if (entries := registry.find(kind)) else last

    def _is_ordinary(self, kind: type) -> bool:
        if kind not in self._chosen:
            self._chosen[kind] = self._choose(kind)
        return self._chosen[kind] == self._reduce_ordinary

    def _reduce_by(self, entries: list[registry.Entry], last: registry.Reduce, value: Any) -> Any:
        for entry in entries:
            if (reduced := entry.reduce(value)) is not NotImplemented:
                if not isinstance(reduced, tuple | str):
                    raise TypeError(f"its reducer returned {reduced!r:.80}, and not a tuple as __reduce__ does")
                if isinstance(reduced, str):
                    _require_name(value, reduced)
                if self._on_reduced and entry.how:
                    self._on_reduced(value, entry)
                is_finalized = type(value) in self._finalized and registry.has_users_reducer(type(value))
                return finalizers.skipping(reduced) if is_finalized and type(reduced) is tuple else reduced
        return last(value)

    def _reduce_definition(self, value: Any) -> Any:
        reduced = self._code.reduce(value)
        if reduced is NotImplemented and not found_by_name(value):
            pickle.dumps(value)  # If it fails, it must fail here, where the object can still be left behind.
        return reduced

    def _reduce_builtin(self, function: BuiltinFunctionType) -> Any:
        reduced = self._code.reduce_builtin(function)
        return self._reduce_ordinary(function) if reduced is NotImplemented else reduced

    def _reduce_ordinary(self, value: Any) -> Any:
        if base := self._bases.get(type(value)):
            self.notice_lists(attributes_of(value), prefix=".")
            if base is tuple:
                self.notice_lists(tuple.__getitem__(value, slice(None)), 0)
            reduced = instances.reduce(value, base)
        elif isinstance(reduced := value.__reduce_ex__(5), str):
            _require_name(value, reduced)
        elif len(reduced) > 2 and type(reduced[2]) is dict and not hasattr(type(value), "__setstate__"):
            self.notice_lists(reduced[2], prefix=".")
        elif is_a(value, tuple):
            self.notice_lists(value, 0)
        return finalizers.skipping(reduced) if type(value) in self._finalized and type(reduced) is tuple else reduced

    def notice_lists(self, holder: Any, depth: int = 2, prefix: str = "") -> None:
        """Marks the large lists in these attributes or globals. A list that a reducer made must stay a real one."""
        for name, value in holder.items() if type(holder) is dict else enumerate(holder):
            if (kind := type(value)) is list and len(value) >= large_lists.SHORTEST:
                if self._context.is_light and not self._packs_lists:
                    raise FoundLargeList
                self.list_names.add((f"{prefix}{name}", id(value)))
                if self._packs_lists and id(value) not in self.held_lists:
                    self.held_lists[id(value)] = large_lists.reduce(value, self._context)
                    if self._on_reduced and self.held_lists[id(value)]:
                        self._on_reduced(value, registry.Entry(_as_it_is, "shared", "items are made as they are read"))
            elif depth and kind in (dict, list, tuple) and len(value) <= 16:
                self.notice_lists(value, depth - 1)


class SubstitutingPickler(Pickler):
    """pickle calls no reducer for a list, dict, float or string, so this replaces them through `persistent_id`."""

    def persistent_id(self, value: Any) -> Any:
        found = self.held_lists.get(id(value)) or self._context.same_objects.references.get(id(value))
        return self._flattener.replace(value) if found is None and self._flattener else found


class LatePickler(Pickler):
    """For what a worker asks for in the middle of an epoch, when no placeholder can be added any more."""

    def _reduce_by(self, entries: list[registry.Entry], last: registry.Reduce, value: Any) -> Any:
        reduced = super()._reduce_by(entries, last, value)
        if self._context.side_table:
            self._context.side_table.clear()
            raise TransferError("a worker can get it only as it starts")
        return reduced

    def _leave(self, value: Any, error: Exception) -> Any:
        return placeholder.unloadable, (f"a {type(value).__qualname__} cannot be sent to a worker ({error})",)


def _require_name(value: Any, name: str) -> None:
    """Raises if pickle does not find the object by this name, while it can still be left behind."""
    pickler = pickle.Pickler(io.BytesIO())
    pickler.dispatch_table = {type(value): lambda _: name}
    pickler.dump(value)


def _as_it_is(_value: Any) -> Any:
    return NotImplemented
