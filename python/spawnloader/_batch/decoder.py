"""Decodes a worker's result in the trainer: a pickle, and the leaves (tensors and large arrays) that it refers to."""

import pickle
from typing import Any

# A batch's pickle has this placeholder for each leaf. Unpickling replaces it with the next item of `buffers`.
LEAF = pickle.PickleBuffer(bytearray(1))


def load(structure: bytes, leaves: list[Any]) -> Any:
    return pickle.loads(structure, buffers=leaves)


def convert(sample: Any) -> Any:
    """For a worker without torch, which leaves `default_convert` to the trainer."""
    from torch.utils.data import default_convert

    return default_convert(sample)
