"""The cases of the image cache: datasets as people write them, in later epochs, beside what they could do by hand."""

import argparse
import collections
import functools
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from spawnloader._cli.bench import measure, sides, throughput
from spawnloader._cli.bench.decoders import MEAN, STD
from spawnloader._cli.bench.measure import Table
from spawnloader._cli.bench.sides import OURS, STOCK
from spawnloader._pipelines.cache import owner

_FILES = 96
_BATCH_SIZE = 8
_FILLING_EPOCHS = 4  # With shuffling, a worker's own cache has then seen most files.


class _Workload(NamedTuple):
    title: str
    needs: str
    size: tuple[int, int]
    ending: str
    load: Callable[[Path], Any]  # The part that is the same in every epoch.
    finish: Callable[[Any], Any]


class _Pictures(torch.utils.data.Dataset[Any]):
    def __init__(self, paths: list[Path], workload: _Workload, loaded: dict[int, Any] | None) -> None:
        """It keeps what it loads in `loaded`, if there is one."""
        self.paths, self.load, self.finish, self.loaded = paths, workload.load, workload.finish, loaded

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        if self.loaded is None:
            return self.finish(self.load(self.paths[index]))
        if index not in self.loaded:
            self.loaded[index] = self.load(self.paths[index])
        return self.finish(self.loaded[index])


def _rgb(path: Path) -> Any:
    from PIL import Image

    return Image.open(path).convert("RGB")


def _small(path: Path) -> Any:
    return _rgb(path).resize((224, 224), 2)


def _by_opencv(path: Path) -> Any:
    import cv2

    return cv2.imread(str(path))


@functools.cache
def _augmentation() -> Any:
    from torchvision import transforms

    steps = [transforms.RandomRotation(15), transforms.ColorJitter(0.2, 0.2, 0.2), transforms.ToTensor()]
    return transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])


def _augmented(image: Any) -> Any:
    return _augmentation()(image)


def _scaled_crop(image: Any) -> Any:
    from torchvision.transforms import functional

    image = functional.resize(image, random.randint(384, 640))
    image = functional.crop(
        image, random.randint(0, image.height - 320), random.randint(0, image.width - 320), 320, 320
    )
    return functional.normalize(functional.to_tensor(image), MEAN, STD)


def _whole(image: Any) -> Any:
    from torchvision.transforms import functional

    return functional.to_tensor(image)


def _patch(image: Any) -> Any:
    top, left = (random.randrange(side - 192) for side in image.shape[:2])
    return torch.from_numpy(image[top : top + 192, left : left + 192].transpose(2, 0, 1).copy()).float() / 255


_WORKLOADS = {
    "camera": _Workload("JPEG, resized, rotated and jittered", "torchvision", (1600, 1200), "jpg", _small, _augmented),
    "scans": _Workload("PNG, resized, rotated and jittered", "torchvision", (640, 640), "png", _small, _augmented),
    "streets": _Workload("PNG, scaled at random and cropped", "torchvision", (1024, 512), "png", _rgb, _scaled_crop),
    "whole": _Workload("JPEG, made a tensor as it is", "torchvision", (640, 480), "jpg", _rgb, _whole),
    "patches": _Workload("PNG by OpenCV, of which a patch is kept", "cv2", (1280, 848), "png", _by_opencv, _patch),
}


def _write(folder: Path, workload: _Workload) -> list[Path]:
    """Colours with grain, which compress about as photographs do. No two files are equal."""
    from PIL import Image

    (width, height), chance = workload.size, np.random.default_rng(0)
    coarse = Image.fromarray(chance.integers(0, 240, (height // 24, width // 24, 3), np.uint8)).resize(workload.size, 2)
    pixels = np.asarray(coarse) + chance.integers(0, 12, (height, width, 1), np.uint8)
    paths = [folder / f"{number}.{workload.ending}" for number in range(_FILES)]
    for number, path in enumerate(paths):
        Image.fromarray(np.roll(pixels, 3 * number, 1)).save(path, quality=90, compress_level=1)
    return paths


def _run(workload: _Workload, args: argparse.Namespace) -> Table:
    owner.free()  # So that its size is that of this case.
    makers = sides.loaders(args.workers)

    def loader(side: str, loaded: dict[int, Any] | None = None, **options: Any) -> Any:
        dataset = _Pictures(paths, workload, loaded)
        options |= {"shuffle": True, "persistent_workers": True, "generator": torch.Generator()}
        return makers[side](dataset, _BATCH_SIZE, **options)

    with tempfile.TemporaryDirectory() as folder:
        paths = _write(Path(folder), workload)
        loaders = {
            OURS: loader(OURS),
            "without the cache": loader(OURS, cache_bytes=0),
            "the limit": loader(OURS, dict(enumerate(map(workload.load, paths)))),
            "stock, own cache": loader(STOCK, {}),
            STOCK: loader(STOCK),
        }
        for each in reversed(loaders.values()):  # All run equally many, so that their generators stay in step.
            for _ in range(_FILLING_EPOCHS):
                collections.deque(each, 0)
        megabytes = (loaders[OURS].stats()["cache"] or {"bytes": 0})["bytes"] / 1e6
        table = throughput.race(loaders, args.rounds)
    table[OURS] |= measure.interleaved({OURS: lambda: {"the cache, MB": megabytes}}, 1)[OURS]
    return table


# For each case: its title, how it runs, and the package that it needs.
CASES: dict[str, tuple[str, Callable[[argparse.Namespace], Table], str]] = {
    name: (f"Later epochs of {each.size[0]}x{each.size[1]} {each.title}", functools.partial(_run, each), each.needs)
    for name, each in _WORKLOADS.items()
}
