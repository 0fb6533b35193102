"""The memory that a native batch is written to. A batch is a list with one tensor for each column."""

from typing import Any, Protocol

from spawnloader import _native
from spawnloader._batch.decoder import LEAF
from spawnloader._pipelines.engine.recipe import Item, Shape


class Output(Protocol):
    def clear(self) -> None:
        """Forgets the columns of a batch that was not finished."""

    def add(self, item: Item, shape: Shape, /) -> tuple[Any, memoryview]:
        """Returns what stands in the batch for a new column, and its bytes."""


class LeafOutput:
    """Leased blocks, which become tensors in the trainer. It needs no torch."""

    def __init__(self, session: _native.Session) -> None:
        self.clear = session.discard_leaves
        self._new_leaf = session.new_leaf

    def add(self, item: Item, shape: Shape) -> tuple[Any, memoryview]:
        return LEAF, self._new_leaf(item.code, item.size, shape)


class TensorOutput:
    """Ordinary tensors, for a loader without workers."""

    def clear(self) -> None:
        """Does nothing, because it keeps no column."""

    def add(self, item: Item, shape: Shape) -> tuple[Any, memoryview]:
        import torch

        tensor = torch.empty(shape, dtype=getattr(torch, item.name), device="cpu")
        return tensor, _native.bytes_of(tensor)
