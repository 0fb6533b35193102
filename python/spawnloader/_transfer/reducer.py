"""Chooses how each object goes to a worker."""

import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from cloudpickle import cloudpickle

from spawnloader._transfer import definitions, handles, local_things, snapshots
from spawnloader._transfer.definitions import Definitions
from spawnloader._transfer.live import Live
from spawnloader._transfer.sources import Kind

_Reduce = Callable[[Any], Any]


def _ordinary(_value: Any) -> Any:
    return NotImplemented


class Reducer:
    """For one pickle. `reduce` returns what `reducer_override` should."""

    def __init__(self, code: Definitions, user_modules: Callable[[], list[str]]) -> None:
        self.live = Live()
        self.kept: list[Any] = []
        self.spans = snapshots.Spans()
        self._code = code
        self._user_modules = user_modules
        self._singletons = local_things.singletons()
        self._chosen: dict[type, _Reduce] = {}
        self._arrays: Any = None
        self._tensors: Any = None

    def reduce(self, value: Any) -> Any:
        if id(value) in self._singletons:
            return self._singletons[id(value)]
        kind = type(value)
        reduce = self._chosen.get(kind)
        if reduce is None:
            reduce = self._chosen[kind] = self._choose(kind)
        return reduce(value)

    def _choose(self, kind: type) -> _Reduce:
        if issubclass(kind, type | FunctionType | ModuleType | definitions.CACHED_FUNCTION):
            return self._code.reduce
        if kind is BuiltinFunctionType:
            return lambda function: definitions.reduce_builtin(function, self._user_modules())
        if hasattr(kind, "_reduce_for_worker"):
            return self._reduce_shared_list
        found = (
            self._choose_for_numbers(kind)
            or handles.reducer_for(kind)
            or local_things.reducer_for(kind)
            or self.live.reducer_for(kind)
            or cloudpickle.Pickler._dispatch_table.get(kind)
        )
        if found:
            return found
        if hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__"):
            return local_things.reduce_delegating
        if issubclass(kind, dict) and kind.__reduce__ is dict.__reduce__ and not hasattr(kind, "__setstate__"):
            return local_things.reduce_attribute_dict
        if self._is_installed(str(kind.__module__)) and kind.__new__ is object.__new__:
            return self._reduce_if_sentinel
        return _ordinary

    def _choose_for_numbers(self, kind: type) -> _Reduce | None:
        reduce: _Reduce | None = None
        if (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.ndarray):
            from spawnloader._transfer import arrays

            self._arrays = self._arrays or arrays.Arrays(self.spans)
            reduce = self._arrays.reduce if arrays.is_view_type(kind) else None
        elif "torch" in sys.modules:
            from spawnloader._transfer.tensors import Tensors

            self._tensors = self._tensors or Tensors(self.live.for_each_worker, self.spans, self.kept)
            reduce = self._tensors.reducer_for(kind)
        return reduce

    def _is_installed(self, module: str) -> bool:
        return self._code.catalogue.kind(module) is Kind.INSTALLED

    def _reduce_if_sentinel(self, value: Any) -> Any:
        if getattr(value, "__dict__", None) or getattr(value, "__slots__", None):
            return NotImplemented
        return local_things.reduce_sentinel(value, self._is_installed)

    def _reduce_shared_list(self, shared: Any) -> Any:
        self.kept.append(shared)
        return shared._reduce_for_worker()
