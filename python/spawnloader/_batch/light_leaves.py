"""Sends the light values in a batch so that the trainer gets torch's own."""

from typing import Any

from spawnloader._batch.leaves import Leaves
from spawnloader._core.pickling import same
from spawnloader._tensors import promotion, stand_ins, values
from spawnloader._tensors.tensor import Tensor


def reduce(leaves: Leaves, value: Any) -> Any:
    if type(value) is Tensor and promotion.torch is None:
        return leaves.reduce_light_tensor(value._array)
    if type(value) in (Tensor, values.DefaultGenerator):
        return same, (promotion.real(value),)
    if type(value) is values.Size:
        return promotion.call_by_name, ("torch.Size", tuple(value))
    if type(value) is values.Device:
        return promotion.call_by_name, ("torch.device", "cpu")
    return promotion.import_by_name, (stand_ins.path_of(value) or repr(value),)
