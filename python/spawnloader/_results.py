"""Pickles what a worker returns. Tensors and large arrays are leaves: their bytes stay out of the pickle."""

import copyreg
import io
import pickle
import sys
from collections import ChainMap
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

from spawnloader import _known, _native

# Stands in the pickle for each leaf. Unpickling hands over the next item of `buffers` in its place, whatever its type.
LEAF = pickle.PickleBuffer(bytearray(1))
# As under stock, whatever multiprocessing can send may be in a batch.
_REDUCERS: Any = ChainMap(vars(ForkingPickler)["_extra_reducers"], copyreg.dispatch_table)


def same(value: Any) -> Any:
    return value


def load(structure: bytes, leaves: list[Any]) -> Any:
    return pickle.loads(structure, buffers=leaves)


class ResultPickler(pickle.Pickler):
    dispatch_table = _REDUCERS

    def __init__(self, session: _native.Session) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, 5, buffer_callback=lambda buffer: buffer is not LEAF)
        self._session = session
        self._reducers: dict[type, Any] = {}
        self.tickets: dict[int, str] = {}  # Of the device blocks that this task may write.
        self._sender: Any = None

    def dumps(self, value: Any) -> bytes:
        """Makes the value's leaves the session's, and keeps no reference to it."""
        self._session.discard_leaves()
        return self.dumps_collated(value)

    def dumps_collated(self, value: Any) -> bytes:
        """For a value that starts with placeholders for the leaves that the session has."""
        try:
            self.dump(value)
            return self._file.getvalue()
        finally:
            self.memo = {}  # clear_memo() would keep a table as large as the largest batch ever needed.
            self._file.seek(0)
            self._file.truncate()

    def tensor_leaf(self, tensor: Any) -> Any:
        self._session.add_tensor(tensor)
        return same, (LEAF,)

    def cuda_leaf(self, tensor: Any, ordinal: int) -> Any:
        if self._sender is None:
            from spawnloader._cuda.batches import Sender

            self._sender = Sender(self._session)
        return self._sender.reduce(tensor, ordinal, self.tickets.get(ordinal))

    def end_task(self) -> None:
        """Call before answering."""
        if self.tickets:
            self.tickets = {}
        if self._sender is not None:
            self._sender.finish()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        reducer = self._reducers.get(kind)
        if reducer is None:
            reducer = self._reducers[kind] = self._choose(kind)
        return reducer(self, value)

    @staticmethod
    def _choose(kind: type) -> Any:
        if kind is FunctionType or issubclass(kind, type):
            return _reduce_definition
        if (numpy := sys.modules.get("numpy")) and kind is numpy.ndarray:
            return ResultPickler._reduce_array
        if "torch" in sys.modules:
            from spawnloader import _result_tensors

            if reducer := _result_tensors.reducer_for(kind):
                return reducer
        return lambda _pickler, _value: NotImplemented

    def _reduce_array(self, array: Any) -> Any:
        if array.nbytes <= _native.LARGEST_INLINE_LEAF or array.dtype.hasobject:
            return array.__reduce__()  # Protocol 5 would keep a read-only flag that stock drops.
        order = "F" if array.flags.fnc else "C"
        self._session.add_buffer(array.ravel(order).view("u1"))
        return type(array), (array.shape, array.dtype, LEAF, 0, None, order)


def _reduce_definition(_pickler: ResultPickler, value: Any) -> Any:
    if number := _known.copy_numbers.get(id(value)):
        return _known.require, (number,)
    if "<" in value.__qualname__ or value.__module__ not in sys.modules:
        return NotImplemented
    if value.__module__ == "__mp_main__":
        return _known.named, ("__main__", value.__qualname__)
    return _known.reduce_by_name(value)
