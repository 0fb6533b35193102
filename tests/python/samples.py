"""Datasets that stock spawn can import, for comparing with it."""

import collections
import dataclasses
import random

import numpy as np
import torch
from torch.utils.data import IterableDataset, default_collate, get_worker_info

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Wrapped:
    inner: object


class Augmented:
    def __len__(self):
        return 22

    def __getitem__(self, index):
        info = get_worker_info()
        image = torch.full((3, 32, 32), float(index)) + torch.randn(3, 32, 32)
        return {"image": image, "noise": np.random.rand(3), "draw": random.random(), "by": (info.id, info.seed)}


class Shards(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        return ((100 * info.id + step, torch.rand(2)) for step in range(3 + 7 * info.id))


def burn_random_numbers(worker_id):
    torch.rand(1 + worker_id)


SCALARS = {
    "int": int,
    "huge": lambda index: 2**70 + index,
    "float": lambda index: index / 3,
    "bool": lambda index: index % 2 == 0,
    "str": "n°{}".format,
    "bytes": lambda index: b"%d" % index,
    "none": lambda _: None,
    "time": lambda index: np.timedelta64(index, "s"),
    **{
        f"np.{kind.__name__}": kind
        for kind in (np.bool_, np.uint8, np.int16, np.int64, np.float16, np.float32, np.float64)
    },
    # These differ from one sample to the next.
    "mixed": lambda index: index if index % 2 else float(index),
    "widths": lambda index: (np.int16, np.int64)[index % 2](index),
    "lengths": lambda index: [index] * (1 + index % 3 // 2),
    "keys": lambda index: dict.fromkeys(("abc", "cba", "ab")[index % 3], index),
    "shapes": lambda index: torch.full((2, 3) if index % 3 < 2 else (3, 2), index),
    "dtypes": lambda index: np.full(2, index, "i4" if index % 3 < 2 else "f4"),
}


def build(spec, index):
    """A sample from its description, which is one of the tuples that test_parity draws."""
    kind, *details = spec
    generator = torch.Generator().manual_seed(index)
    if kind in ("tensor", "array"):
        dtype, shape, view = details
        value = (torch.rand(shape, generator=generator) * 100).to(getattr(torch, dtype))
        if view == "permuted":
            value = value.permute(*reversed(range(value.dim()))) if value.dim() else value
        elif view == "expanded":
            value = value.expand(2, *shape)
        return value if kind == "tensor" else value.numpy()
    if kind == "scalar":
        return SCALARS[details[0]](index)
    parts = [build(part, index + position) for position, part in enumerate(details[0])]
    if kind == "pair":
        return Pair(parts[0], parts[-1])
    if kind in ("dict", "ordered"):
        return (dict if kind == "dict" else collections.OrderedDict)((f"k{n}", part) for n, part in enumerate(parts))
    return {"list": list, "tuple": tuple}[kind](parts)


class Built:
    """Its indices describe its samples, so that one stock loader, which is slow to start, can serve every example."""

    def __getitem__(self, index):
        how, spec, number = index
        return how, build(spec, number)


class Bare:
    def __getitem__(self, index):
        return build(*index[1:])


def collate_as_told(samples):
    how, samples = samples[0][0], [sample for _, sample in samples]
    if how == "raw":
        return samples
    batch = default_collate(samples)
    return Wrapped(batch) if how == "wrapped" else batch


class Told:
    def __init__(self):
        self.batches = []

    def __iter__(self):
        return iter(self.batches)
