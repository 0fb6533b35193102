"""The cases that run unchanged torchvision pipelines, with persistent workers and a trainer that reads each batch."""

import argparse
import collections
import functools
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from spawnloader._cli.bench import decoders, measure, photos, sides, throughput
from spawnloader._cli.bench.decoders import BATCH_SIZE, JITTER, MEAN, STD
from spawnloader._cli.bench.measure import Table
from spawnloader._cli.bench.sides import OURS, STOCK

_REPEATS = 12  # An epoch has one batch for each repeat of the photographs.


class OwnDataset(torch.utils.data.Dataset[Any]):
    """The dataset that most people write."""

    def __init__(self, samples: list[tuple[str, int]], transform: Callable[[Any], Any]) -> None:
        self.samples, self.transform = samples, transform

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Any:
        from PIL import Image

        path, label = self.samples[index]
        return self.transform(Image.open(path).convert("RGB")), label


def _race(
    dataset: Any, batch_size: int, args: argparse.Namespace, peers: Mapping[str, Any] | None = None, **others: Any
) -> Table:
    makers = sides.loaders(args.workers)
    makers[OURS] = functools.partial(makers[OURS], cache_bytes=0)  # These cases time decoding, and repeat their files.
    # With equal seeds the two must deliver equal bytes, random crops and all. The peers have other pixels.
    options = {"batch_size": batch_size, "shuffle": True, "persistent_workers": True}
    loaders = {name: makers[name](dataset, generator=torch.Generator(), **options) for name in (OURS, STOCK)}
    for peer in (peers or {}).values():
        collections.deque(peer, 0)
    timed = {name: measure.epochs(peer) for name, peer in (peers or {}).items()}
    return throughput.race(loaders, args.rounds, True, **timed, **others)


def _transform(recipe: str, version: int) -> Any:
    from torchvision import transforms
    from torchvision.transforms import v2

    if version == 2:
        floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
        return v2.Compose([*decoders.augmentations(recipe, v2), *floats, v2.Normalize(MEAN, STD)])
    last = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    return transforms.Compose([*decoders.augmentations(recipe, transforms), *last])


def _folder(
    args: argparse.Namespace,
    recipe: str,
    version: int = 1,
    make_photo: Callable[[int], Any] = photos.drawn,
    is_own: bool = False,
) -> Table:
    from torchvision import datasets

    with tempfile.TemporaryDirectory() as place:
        photos.write(Path(place), make_photo)
        folder = datasets.ImageFolder(place, _transform(recipe, version))
        folder.samples *= _REPEATS
        if is_own:
            return _race(OwnDataset(folder.samples, folder.transform), BATCH_SIZE, args)
        if version == 2:
            return _race(folder, BATCH_SIZE, args)
        peers = decoders.peers(folder.samples, recipe, args.workers)
        return _race(folder, BATCH_SIZE, args, peers, **decoders.limits(folder, args.workers))


def _without_download(cls: Any, **attributes: Any) -> Any:
    dataset = object.__new__(cls)
    vars(dataset).update(attributes, target_transform=None)
    return dataset


def _cifar(args: argparse.Namespace) -> Table:
    from torchvision import datasets, transforms

    chance, count = np.random.default_rng(0), 128 * 80
    images = chance.integers(0, 256, (count, 3, 32, 32), np.uint8).transpose(0, 2, 3, 1)  # As CIFAR10 has them.
    steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])
    labels = chance.integers(0, 10, count).tolist()
    return _race(_without_download(datasets.CIFAR10, data=images, targets=labels, transform=transform), 128, args)


def _mnist(args: argparse.Namespace) -> Table:
    from torchvision import datasets, transforms

    images, labels = torch.randint(256, (128 * 160, 28, 28), dtype=torch.uint8), torch.randint(10, (128 * 160,))
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))])
    return _race(_without_download(datasets.MNIST, data=images, targets=labels, transform=transform), 128, args)


def _table(args: argparse.Namespace) -> Table:
    return _race(torch.utils.data.TensorDataset(torch.rand(256 * 500, 50), torch.arange(256 * 500)), 256, args)


_TRAINING = "RandomResizedCrop(224), flip, ToTensor, Normalize"
_RECIPES = {"training": _TRAINING, JITTER: "the same with ColorJitter", "validation": "Resize(256), CenterCrop(224)"}
# For each case: its title, how it runs, and the package that it needs.
CASES: dict[str, tuple[str, Callable[[argparse.Namespace], Table], str]] = {
    **{
        recipe + suffix: (
            f"ImageFolder, batch 64, v{version}: {title}",
            functools.partial(_folder, recipe=recipe, version=version),
            "torchvision",
        )
        for recipe, title in _RECIPES.items()
        for version, suffix in ((1, ""), (2, "-v2"))
    },
    "real-photos": (
        f"ImageFolder of real photographs: {_TRAINING}",
        functools.partial(_folder, recipe="training", make_photo=photos.real),
        "sklearn",
    ),
    "own-dataset": (
        f"The user's own dataset: {_TRAINING}",
        functools.partial(_folder, recipe="training", is_own=True),
        "torchvision",
    ),
    "cifar": ("CIFAR10, batch 128: padded crop, flip, ToTensor, Normalize", _cifar, "torchvision"),
    "mnist": ("MNIST, batch 128: ToTensor, Normalize", _mnist, "torchvision"),
    "table": ("TensorDataset of 50 columns, batch 256", _table, ""),
}
