"""Reads the records of a dataset's pickle. Some objects pickle and then fail to load, and most are never needed."""

import functools
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._core.messages import UserObjects
from spawnloader._transfer import placeholder
from spawnloader._transfer.code import deferred, early_torch, rebuild, rerun
from spawnloader._transfer.identities import Identities
from spawnloader._transfer.state import patches, settings

_Base: Any = pickle._Unpickler  # The one written in Python, whose steps can be wrapped.


class _Reader(io.RawIOBase):
    """Reads from shared memory, where BytesIO would first copy all of it."""

    def __init__(self, view: memoryview) -> None:
        self._rest = view

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class _Records:
    @classmethod
    def read_records(cls: Any, view: memoryview, buffers: list[memoryview]) -> dict[type, Any]:
        """Most records do their work as they are unpickled. The others are returned, by their type."""
        unpickler, records = cls(io.BufferedReader(_Reader(view)), buffers=buffers), {}
        while (record := unpickler.load()) is not Ellipsis:
            records[type(record)] = record
        if Identities in records:
            records[Identities] = functools.partial(records[Identities].apply, unpickler.memo.copy())
        return records

    def persistent_load(self, replacement: Any) -> Any:
        return replacement

    def find_class(self, module: str, name: str) -> Any:
        find = super().find_class  # type: ignore[misc]
        if module in sys.modules:
            return find(module, name)
        if deferred.is_deferred(module) and (early := early_torch.find(f"{module}.{name}")) is not None:
            return early
        with deferred.noting_imports(f"the dataset holds something from {module}"):
            return find(module, name)


class Unpickler(_Records, pickle.Unpickler):
    pass


def _forgiving(step: Callable[[Any], None], taken: int) -> Callable[[Any], None]:
    """For a step that replaces the top `taken` items of the stack with one."""

    def attempt(self: "LenientUnpickler") -> None:
        below = len(self.stack) - taken
        operands = self.stack[below:]
        try:
            step(self)
        except Exception as error:
            self.error = self.error or error
            # What fails on a stand-in keeps the first cause.
            stand_in = operands[0] if placeholder.is_unloadable(operands[0]) else self.missing(error)
            self.stack[below:] = [stand_in]
            self.failed_call = stand_in, operands[-1]
            if step is _Base.load_build:
                self.give_up(operands[0], stand_in)

    return attempt


class LenientUnpickler(_Records, _Base):  # type: ignore[misc]
    """A global that fails keeps the host's own value. Any other object that fails raises when it is used."""

    error: Exception | None = None
    failed_call: tuple[Any, ...] = ()  # The latest stand-in, and the arguments of the call that it is for.

    def give_up(self, half_built: Any, stand_in: Any) -> None:
        """Keeps later references from finding an object whose state could not be set."""
        self.stack[-1] = stand_in
        self.memo.update({key: stand_in for key, each in self.memo.items() if each is half_built})

    def missing(self, error: Exception) -> Any:
        return placeholder.unloadable(f"an object of the dataset could not be loaded in the worker: {error!r}", error)

    def load(self) -> Any:
        self.error = None
        record = super().load()
        is_job = type(record) is UserObjects and any(map(placeholder.is_unloadable, record))
        if self.error is not None and (is_job or type(record) is settings.Registered):
            raise self.error
        return record

    def _reduce(self) -> None:
        function, arguments = self.stack[-2:]
        if self.error is not None and function is rebuild.bind:
            self.stack[-1] = arguments[0], dict.fromkeys(arguments[1], self.missing(self.error))
        elif self.error is not None and function is patches.apply:
            name = ".".join((*arguments[0].path, arguments[0].name))
            rerun.failures.append(("", f"the trainer's value of {name} could not be loaded: {self.error!r}"))
            self.stack[-1] = arguments[0]._replace(how=patches.REPLACE), []
        _Base.load_reduce(self)

    def _pop(self) -> None:
        """A reduction's own state setter is pickled as a call on the object, whose result is dropped."""
        dropped = self.stack[-1:]
        _Base.load_pop(self)
        if dropped and self.failed_call and dropped[0] is self.failed_call[0]:
            stand_in, arguments = self.failed_call
            if self.stack and type(arguments) is tuple and arguments and arguments[0] is self.stack[-1]:
                self.give_up(arguments[0], stand_in)

    dispatch = _Base.dispatch | {
        pickle.POP[0]: _pop,
        pickle.REDUCE[0]: _forgiving(_reduce, 2),
        pickle.BUILD[0]: _forgiving(_Base.load_build, 2),
        pickle.NEWOBJ[0]: _forgiving(_Base.load_newobj, 2),
        pickle.NEWOBJ_EX[0]: _forgiving(_Base.load_newobj_ex, 3),
        pickle.STACK_GLOBAL[0]: _forgiving(_Base.load_stack_global, 2),
    }
