"""Writes the benchmark's JPEG files: 500x375 at quality 90, half 4:2:0 and half 4:4:4."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SIZE = (500, 375)
_COUNT = 64
# The photographs that these packages ship.
_REAL = {
    "sklearn": ("datasets/images/china.jpg", "datasets/images/flower.jpg"),
    "skimage": ("data/astronaut.png", "data/chelsea.png", "data/coffee.png", "data/rocket.jpg"),
}


def drawn(number: int) -> Any:
    """Colours with grain. The file takes about 110 KB, as ImageNet's do."""
    from PIL import Image

    chance = np.random.default_rng(number)
    coarse = Image.fromarray(chance.integers(0, 256, (30, 40, 3), np.uint8)).resize(SIZE)
    pixels = np.asarray(coarse) + chance.normal(0, 14, (*SIZE[::-1], 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def real(number: int) -> Any:
    """A part of one of the photographs of scikit-learn and scikit-image."""
    from PIL import Image, ImageOps

    specs = {package: importlib.util.find_spec(package) for package in _REAL}
    homes = {package: Path(spec.origin).parent for package, spec in specs.items() if spec and spec.origin}
    paths = [home / name for package, home in homes.items() for name in _REAL[package] if (home / name).exists()]
    with Image.open(paths[number // 2 % len(paths)]) as image:
        centre = np.random.default_rng(number).random(2).tolist()
        return ImageOps.fit(image.convert("RGB"), SIZE, Image.Resampling.LANCZOS, centering=centre)


def write(folder: Path, make: Callable[[int], Any] = drawn) -> None:
    for number in range(_COUNT):
        (folder / str(number % 4)).mkdir(exist_ok=True)
        make(number).save(folder / f"{number % 4}/{number}.jpg", quality=90, subsampling=2 * (number % 2))
