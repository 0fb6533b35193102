"""Makes the original dataset again from a `Standalone`, for a batch that only the original can make."""

import pickle
from typing import Any

import numpy as np
import torch
from torch.utils import data

from spawnloader import _native, _vision
from spawnloader._compat import torch_internals
from spawnloader._pipelines.batches import described
from spawnloader._pipelines.engine.generators import RandomSource, TorchGenerator


def _tensor(array: Any, dtype_name: str) -> Any:
    # The array may be mapped read-only, of which from_numpy would warn. Nothing writes to it.
    interface = array.__array_interface__ | {"data": (array.__array_interface__["data"][0], False)}
    writable = np.asarray(type("View", (), {"__array_interface__": interface, "base": array})())
    tensor = torch.from_numpy(writable.view("int16") if dtype_name == "bfloat16" else writable)
    return torch_internals.reinterpret(tensor, torch.bfloat16) if dtype_name == "bfloat16" else tensor


def rebuild(source: described.Source) -> Any:
    if isinstance(source, described.Selection):
        return data.Subset(rebuild(source.source), _tensor(source.indices, "") if source.was_tensor else source.indices)
    if isinstance(source, described.Concatenation):
        parts = [rebuild(each) for each in source.sources]
        return _bare(data.ConcatDataset, datasets=parts, cumulative_sizes=source.ends)
    if isinstance(source, described.Rows):
        tensors = (_tensor(array, item.name) for array, item in zip(source.arrays, source.items, strict=True))
        return _bare(data.TensorDataset, tensors=tuple(tensors))
    import torchvision.datasets

    common = {"transform": pickle.loads(source.transform), "target_transform": source.target_transform}
    if isinstance(source, described.Files):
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
