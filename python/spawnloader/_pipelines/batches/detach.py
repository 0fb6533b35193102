"""Makes a `Standalone` from a recognised dataset, in the trainer."""

import pickle
import sys
from typing import Any

import numpy as np

from spawnloader._pipelines.batches import datasets, described
from spawnloader._pipelines.batches.packed_samples import packed
from spawnloader._pipelines.batches.standalone import Standalone
from spawnloader._pipelines.engine import files, rounding, steps, unchanged
from spawnloader._pipelines.engine.recipe import Unsupported


def make_standalone(dataset: Any, collate_fn: Any) -> Standalone:
    """Raises `Unsupported`."""
    datasets.check_collation(collate_fn)
    reader = datasets.DatasetReader()
    source = reader.read(dataset)
    if reader.has_shared_tensors:
        raise Unsupported("it holds a tensor in shared memory")
    tables: dict[steps.Range, Any] = {}
    return Standalone(_without_torch(source, tables, dataset), files.pillow_settings(), tables)


def _without_torch(source: described.Source, tables: dict[steps.Range, Any], dataset: Any) -> described.Source:
    if isinstance(source, described.Rows):
        return source
    if isinstance(source, described.Concatenation):
        return source._replace(sources=tuple(_without_torch(each, tables, dataset) for each in source.sources))
    if isinstance(source, described.Selection):
        indices = source.indices
        if type(indices) is not np.ndarray and len(indices) and type(indices[0]) is not int:
            try:
                indices = described.as_indices(indices)
            except described.Declined:
                raise Unsupported("its indices are not integers") from None
        return source._replace(source=_without_torch(source.source, tables, dataset), indices=indices)
    if source.recipe.needs_torch:
        raise Unsupported("a step of its transform asks torch or timm")
    if isinstance(source, described.Files):
        openers = sys.modules["PIL.Image"].OPEN.values()
        if any(unchanged.is_foreign(factory) for factory, _ in openers):
            raise Unsupported("a plugin has been added to Pillow")
        source = source._replace(samples=packed(source.samples, dataset))
    for step in source.recipe.steps:
        if isinstance(step, steps.RandomResizedCrop | steps.Erase):
            tables[step.log_ratio] = rounding.exp_table(source.recipe.uniform, step.log_ratio)
    try:
        return source._replace(transform=pickle.dumps(source.transform))
    except Exception:
        raise Unsupported("its transform has an attribute that does not pickle") from None
