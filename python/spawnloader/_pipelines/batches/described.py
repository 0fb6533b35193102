"""Recognised datasets as plain data. They refer to the dataset's own lists and memory, and copy neither."""

import bisect
from typing import Any, NamedTuple

import numpy as np

from spawnloader import _vision
from spawnloader._pipelines.engine.recipe import Item, Recipe


class Files(NamedTuple):
    """An `ImageFolder`."""

    samples: Any  # Pairs of a path and a label.
    recipe: Recipe
    decodes_jpeg: bool  # Otherwise Pillow decodes every file.
    transform: Any
    target_transform: Any  # None, or a function that only computes.


class Images(NamedTuple):
    """A dataset that holds its images in one array."""

    images: Any  # Image, channel, row, column.
    labels: Any
    recipe: Recipe
    family: str  # The name of a class of torchvision that reads its samples in the same way.
    transform: Any
    target_transform: Any  # None, or a function that only computes.


class Rows(NamedTuple):
    """A `TensorDataset`."""

    arrays: tuple[Any, ...]  # Their dtypes only have the right size, since NumPy lacks some of torch's.
    items: tuple[Item, ...]


class Selection(NamedTuple):
    """A `Subset`."""

    source: Any
    indices: Any
    was_tensor: bool  # Whether the indices are a view of a tensor.


class Concatenation(NamedTuple):
    """A `ConcatDataset`."""

    sources: tuple[Any, ...]
    ends: list[int]


Leaf = Files | Images | Rows
Source = Leaf | Selection | Concatenation


class Declined(Exception):  # noqa: N818
    """This batch must be made by the original dataset, which may well raise an error."""


def pick(sequence: Any, indices: list[Any]) -> list[Any]:
    """The indexed items. Those of an array come as Python's numbers."""
    items = _vision.pick(sequence.data if type(sequence) is np.ndarray else sequence, indices)
    if items is None:
        raise Declined
    return items


def as_indices(values: Any) -> list[Any]:
    """Converts the integers of NumPy and torch. Whoever uses the result checks that the others are ints."""
    if type(values) is list and values and type(values[0]) is int:
        return values
    if type(values) not in (list, tuple, range, np.ndarray) or not len(values):
        raise Declined
    return [value if type(value) is int else _as_index(value) for value in values]


def _as_index(value: Any) -> int:
    if getattr(value, "ndim", None) != 0 or not str(value.dtype).endswith(("int32", "int64")):
        raise Declined
    return int(value)


def locate(source: Source, indices: list[Any]) -> list[tuple[Leaf, list[Any]]]:
    """Splits a batch into runs of indices into one leaf each, in the batch's order."""
    if isinstance(source, Selection):
        return locate(source.source, as_indices(pick(source.indices, indices)))
    if not isinstance(source, Concatenation):
        return [(source, indices)]
    runs: list[tuple[int, list[int]]] = []
    for index in pick(range(source.ends[-1]), indices):
        part = bisect.bisect_right(source.ends, index)
        if not runs or runs[-1][0] != part:
            runs.append((part, []))
        runs[-1][1].append(index - source.ends[part - 1] if part else index)
    return [run for part, inner in runs for run in locate(source.sources[part], inner)]
