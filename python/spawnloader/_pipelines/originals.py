"""Makes a `Standalone` from a dataset, and the dataset again from it for a batch that only the original can make."""

import pickle
import sys
from typing import Any

import numpy as np
import torch
from torch.utils import data

from spawnloader import _native, _vision
from spawnloader._compat import torch_internals
from spawnloader._pipelines import datasets, files, rounding, sources, steps, unchanged
from spawnloader._pipelines.generators import RandomSource, TorchGenerator
from spawnloader._pipelines.light import Standalone
from spawnloader._pipelines.recipe import Unsupported


def make_standalone(dataset: Any, collate_fn: Any) -> Standalone:
    """Raises `Unsupported`."""
    datasets.check_collation(collate_fn)
    reader = datasets.DatasetReader()
    source = reader.read(dataset)
    if reader.has_shared_tensors:
        raise Unsupported("it holds a tensor in shared memory")
    tables: dict[steps.Range, Any] = {}
    return Standalone(_without_torch(source, tables), files.pillow_settings(), tables)


def _without_torch(source: sources.Source, tables: dict[steps.Range, Any]) -> sources.Source:
    if isinstance(source, sources.Rows):
        return source
    if isinstance(source, sources.Concatenation):
        return source._replace(sources=tuple(_without_torch(each, tables) for each in source.sources))
    if isinstance(source, sources.Selection):
        indices = source.indices
        if type(indices) is not np.ndarray and len(indices) and type(indices[0]) is not int:
            try:
                indices = sources.as_indices(indices)
            except sources.Declined:
                raise Unsupported("its indices are not integers") from None
        return source._replace(source=_without_torch(source.source, tables), indices=indices)
    if isinstance(source, sources.Files):
        openers = sys.modules["PIL.Image"].OPEN.values()
        if any(unchanged.is_foreign(factory) for factory, _ in openers):
            raise Unsupported("a plugin has been added to Pillow")
    for step in source.recipe.steps:
        if isinstance(step, steps.RandomResizedCrop | steps.Erase):
            tables[step.log_ratio] = rounding.exp_table(source.recipe.uniform, step.log_ratio)
    try:
        return source._replace(transform=pickle.dumps(source.transform))
    except Exception:
        raise Unsupported("its transform has an attribute that does not pickle") from None


def _tensor(array: Any, dtype_name: str) -> Any:
    # The array may be mapped read-only, of which from_numpy would warn. Nothing writes to it.
    interface = array.__array_interface__ | {"data": (array.__array_interface__["data"][0], False)}
    writable = np.asarray(type("View", (), {"__array_interface__": interface, "base": array})())
    tensor = torch.from_numpy(writable.view("int16") if dtype_name == "bfloat16" else writable)
    return torch_internals.reinterpret(tensor, torch.bfloat16) if dtype_name == "bfloat16" else tensor


def rebuild(source: sources.Source) -> Any:
    if isinstance(source, sources.Selection):
        return data.Subset(rebuild(source.source), _tensor(source.indices, "") if source.was_tensor else source.indices)
    if isinstance(source, sources.Concatenation):
        parts = [rebuild(each) for each in source.sources]
        return _bare(data.ConcatDataset, datasets=parts, cumulative_sizes=source.ends)
    if isinstance(source, sources.Rows):
        tensors = (_tensor(array, item.name) for array, item in zip(source.arrays, source.items, strict=True))
        return _bare(data.TensorDataset, tensors=tuple(tensors))
    import torchvision.datasets

    common = {"transform": pickle.loads(source.transform), "target_transform": None}
    if isinstance(source, sources.Files):
        loader = torchvision.datasets.folder.default_loader
        return _bare(torchvision.datasets.ImageFolder, samples=source.samples, loader=loader, **common)
    images = source.images.transpose(0, 2, 3, 1) if source.family == "CIFAR10" else source.images
    if source.family == "MNIST":
        images = _tensor(images[:, 0], "uint8")
    cls = getattr(torchvision.datasets, source.family)
    return _bare(cls, data=images, targets=source.labels, labels=source.labels, **common)


def _bare(cls: Any, **attributes: Any) -> Any:
    made = object.__new__(cls)
    vars(made).update(attributes)
    return made


def fetch(dataset: Any, indices: Any, random: RandomSource) -> Any:
    """Makes a batch as stock does, with the random numbers that native steps would have had."""
    if isinstance(random, TorchGenerator):
        return data.default_collate([dataset[index] for index in indices])
    torch.set_rng_state(torch.frombuffer(bytearray(random.begin().state()), dtype=torch.uint8))
    try:
        return data.default_collate([dataset[index] for index in indices])
    finally:
        random.commit(_vision.Generator.from_state(_native.bytes_of(torch.get_rng_state())))
