"""Pickles the small values that follow the dataset to a worker: indices, positions and the results of calls."""

import io
import pickle
import sys
from typing import Any

from spawnloader._core import definition_ids
from spawnloader._core.pickling import with_attributes
from spawnloader._transfer.code.definitions import Definitions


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
        if not callable(value) or str(getattr(value, "__module__", "")).partition(".")[0] in (
            "numpy",
            "torch",
            "builtins",
        ):
            return NotImplemented
        self._definitions = self._definitions or Definitions(only_scripts=True)
        return self._definitions.reduce(value)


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
