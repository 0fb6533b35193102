"""Finds the libraries' arrays and tensors that share memory with the dataset's own.

A host's import makes such an array anew, apart from the dataset's. So the trainer's takes its place there.
"""

import sys
from collections.abc import Iterable
from typing import Any

from spawnloader import _native
from spawnloader._core.introspection import is_a
from spawnloader._transfer import snapshots


def add_to(spans: snapshots.Spans, graph: _native.StateGraph, others: Iterable[tuple[int, ...]]) -> frozenset[int]:
    """Adds their memory to the dataset's, and returns their nodes. `others` are the regions of large containers."""
    own = snapshots.merged([*spans.ranges(lambda owner: graph.number(owner) is None), *others])
    found = set()
    for node in graph.opaque_nodes() if own else ():
        if (span := _memory_of(graph.object(node))) and snapshots.overlap(own, [span]):
            spans.add(span, graph.object(node))
            found.add(node)
    return frozenset(found)


def _memory_of(value: Any) -> snapshots.Range | None:
    """All of its base's, since the other views of that must go with it."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and type(value) is numpy.ndarray:
        root = value.base if is_a(value.base, numpy.ndarray) else value
        if root.size and not root.dtype.hasobject:
            return snapshots.span_of(root.__array_interface__["data"][0], root.shape, root.strides, root.itemsize)
    elif torch and type(value) is torch.Tensor and value.is_cpu and value.layout is torch.strided:
        storage = value.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    return None
