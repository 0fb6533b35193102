"""Encodes a worker's result as a pickle and a list of leaves. `decoder` is the other half."""

import functools
import io
import pickle
import sys
from types import FunctionType
from typing import Any

from spawnloader import _native
from spawnloader._batch.decoder import LEAF
from spawnloader._batch.leaves import Leaves
from spawnloader._compat import mp_internals
from spawnloader._core import definition_ids
from spawnloader._tensors import promotion, stand_ins, torchvision_copy

DEFINITIONS = (FunctionType, type)


class ResultPickler(pickle.Pickler):
    dispatch_table = mp_internals.REDUCERS  # As under stock, whatever multiprocessing can send may be in a batch.

    def __init__(self, session: _native.Session) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, 5, buffer_callback=lambda buffer: buffer is not LEAF)
        self._session = session
        self._reducers: dict[type, Any] = {}
        self.leaves = Leaves(session)

    def dumps(self, value: Any) -> bytes:
        """Pickles the value and adds its leaves to the session's answer. It keeps no reference to the value."""
        self._session.discard_leaves()
        return self.dumps_collated(value)

    def dumps_collated(self, value: Any) -> bytes:
        """Like `dumps`, but keeps the leaves that collation has added, for which the value holds placeholders."""
        try:
            self.dump(value)
            return self._file.getvalue()
        finally:
            self.memo = {}  # clear_memo() would keep a table as large as the largest batch ever needed.
            self._file.seek(0)
            self._file.truncate()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        reducer = self._reducers.get(kind)
        if reducer is None:
            reducer = self._reducers[kind] = self._choose(kind)
        return reducer(value)

    def _choose(self, kind: type) -> Any:
        if issubclass(kind, DEFINITIONS):
            return reduce_definition
        if issubclass(kind, promotion.Light):
            from spawnloader._batch import light_leaves

            return functools.partial(light_leaves.reduce, self.leaves)
        if (numpy := sys.modules.get("numpy")) and kind is numpy.ndarray:
            return self.leaves.reduce_array
        if "torch" in sys.modules:
            from spawnloader._batch.tensor_leaves import TensorLeaves

            if reducer := TensorLeaves(self.leaves).reducer_for(kind, kind in mp_internals.REDUCERS):
                return reducer
        return lambda _value: NotImplemented


def reduce_definition(value: Any) -> Any:
    if number := definition_ids.copy_numbers.get(id(value)):
        return definition_ids.require, (number,)
    if path := stand_ins.path_of(value) or torchvision_copy.path_of(value):
        return promotion.import_by_name, (path,)
    if "<" in value.__qualname__ or value.__module__ not in sys.modules:
        return NotImplemented
    if value.__module__ == "__mp_main__":
        return definition_ids.named, ("__main__", value.__qualname__)
    return definition_ids.reduce_by_name(value)
