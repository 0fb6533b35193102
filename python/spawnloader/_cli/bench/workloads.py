"""What the benchmark loads. Samples are taken from memory, so that the loader is all that is timed."""

import random
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset


class Cycle(Dataset[Any]):
    """Repeats a few different samples. They are made on first use, so that every side starts from a small pickle."""

    def __init__(self, make: Callable[[int], Any], distinct: int, length: int) -> None:
        self._make, self._distinct, self._length = make, distinct, length
        self._samples: list[Any] = []

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        if not self._samples:
            self._samples = [self._make(number) for number in range(self._distinct)]
        return self._samples[index % self._distinct]


def _random(number: int, *shape: int) -> torch.Tensor:
    return torch.rand(shape, generator=torch.Generator().manual_seed(number))


def image(number: int) -> Any:
    return _random(number, 3, 224, 224), number


def image_array(number: int) -> Any:
    return np.asarray(image(number)[0]).copy(), number


def row(number: int) -> Any:
    return _random(number, 32), number


def record(number: int) -> Any:
    tokens = {
        name: (_random(number + n, 128) * 30_000).long() for n, name in enumerate(("ids", "mask", "types", "labels"))
    }
    return {**tokens, "index": number, "weight": number / 7}


def scene(number: int) -> Any:
    objects = 1 + number % 9
    target = {name: _random(number, objects) for name in ("labels", "area", "crowd", "id", "size", "track")}
    return _random(number, 3, 200 + 7 * (number % 13), 300 - 5 * (number % 11)), {
        **target,
        "boxes": _random(number, objects, 4),
    }


def transpose(samples: list[Any]) -> Any:
    return tuple(zip(*samples, strict=True))


def sentence(number: int) -> Any:
    return (_random(number, 20 + number * 37 % 100) * 30_000).long().tolist()


def pad(sentences: list[list[int]]) -> Any:
    return pad_sequence([torch.tensor(each) for each in sentences], batch_first=True)


class HeavyTail(Dataset[int]):
    """Waits, as for a network's disk. Times follow a Pareto law with shape 1.2, from 0.2 ms and cut off at 500."""

    def __len__(self) -> int:
        return 8 * 400

    def __getitem__(self, index: int) -> int:
        time.sleep(min(0.0002 * random.Random(index).paretovariate(1.2), 0.5))
        return index


def wide(number: int, leaves: int) -> Any:
    return {str(leaf): _random(number + leaf, 128) for leaf in range(leaves)}


class Summed(Dataset[float]):
    """Every sample reads the whole array."""

    def __init__(self, megabytes: int) -> None:
        self.array = np.ones(megabytes << 18, np.float32)

    def __len__(self) -> int:
        return 64

    def __getitem__(self, index: int) -> float:
        return float(self.array[::1024].sum())


def on_gpu(number: int) -> Any:
    return image(number)[0].cuda(), number


class Workload(NamedTuple):
    title: str
    make: Callable[[int], Any]
    distinct: int
    batch_size: int
    batches: int  # In one timed epoch.
    collate_fn: Callable[[Any], Any] | None = None

    def dataset(self, batches: int | None = None) -> Cycle:
        return Cycle(self.make, self.distinct, self.batch_size * (batches or self.batches))


WORKLOADS = {
    "images": Workload("64 x (3x224x224 float32, label)", image, 7, 64, 60),
    "arrays": Workload("The same, as NumPy arrays", image_array, 7, 64, 60),
    "rows": Workload("32 x (32 floats, label)", row, 101, 32, 1500),
    "records": Workload("32 x dict of four 128-long int64 tensors and two numbers", record, 101, 32, 800),
    "detection": Workload("16 images of varying size, each with 7 small tensors", scene, 37, 16, 40, transpose),
    "tokens": Workload("32 token lists, padded by a collate_fn", sentence, 101, 32, 800, pad),
}
