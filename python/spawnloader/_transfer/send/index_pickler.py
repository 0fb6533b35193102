"""Pickles the small values that follow the dataset to a worker: indices, positions and the results of calls."""

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._core import definition_ids
from spawnloader._core.introspection import package_of
from spawnloader._core.pickling import with_attributes
from spawnloader._transfer.send.definitions import Definitions


class IndexPickler(pickle.Pickler):
    """A sampler may yield anything, even instances of the script's classes."""

    def __init__(self, file: io.BytesIO, sent: dict[int, Any]) -> None:
        super().__init__(file, 4)
        self._sent = sent
        self._definitions: Definitions | None = None

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._sent:
            return definition_ids.require, (definition_ids.number(value),)
        if (reduced := reduce_if_tensor(value)) is not NotImplemented:
            return reduced
        if self._definitions is None and (not callable(value) or package_of(value) in ("numpy", "torch", "builtins")):
            return NotImplemented
        self._definitions = self._definitions or Definitions(only_scripts=True)
        return self._definitions.reduce(value)


class _KeyedPickler(IndexPickler):
    key_for: Callable[[Any], Any]

    def persistent_id(self, value: Any) -> Any:
        return self.key_for(value)


def dumps_with_keys(sent: dict[int, Any], value: Any, key_for: Callable[[Any], Any]) -> bytes:
    """An object for which `key_for` gives a key goes as that key."""
    pickler = _KeyedPickler(file := io.BytesIO(), sent)
    pickler.key_for = key_for
    pickler.dump(value)
    return file.getvalue()


def reduce_if_tensor(value: Any, keeps_device: bool = False) -> Any:
    """Leaves the tensor's storage behind, which may be a whole epoch's permutation or a whole dataset."""
    if (torch := sys.modules.get("torch")) is None or type(value) is not torch.Tensor:
        return NotImplemented
    from spawnloader._batch.tensors import reduce_tensor

    reduced = reduce_tensor(value, _ByValue(keeps_device))
    return with_attributes(reduced[0], reduced[1], vars(value)) if len(reduced) == 2 else reduced


class _ByValue:
    def __init__(self, keeps_device: bool) -> None:
        self._keeps_device = keeps_device

    def reduce_cpu(self, tensor: Any) -> Any:
        try:
            return sys.modules["torch"].from_numpy, (tensor.numpy(force=True).copy(order="K"),)
        except TypeError:  # NumPy lacks some dtypes.
            return tensor.clone().__reduce_ex__(4)

    def reduce_cuda(self, tensor: Any, _ordinal: int) -> Any:
        if self._keeps_device:
            return sys.modules["torch"].Tensor.to, (tensor.cpu(), tensor.device)
        return self.reduce_cpu(tensor.cpu())
