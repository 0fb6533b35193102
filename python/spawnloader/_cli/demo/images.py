"""The demo's pictures: Fashion-MNIST where it can be found, and otherwise drawn here."""

import gzip
import importlib.util
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch.utils.data import Dataset

_DEBIAN = Path("/usr/share/datasets/fashion-mnist")
_SIDE = 28
CLASSES = 10


class Pictures(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, images: torch.Tensor, labels: torch.Tensor, augment: bool) -> None:
        # As arrays, because stock spawn would move tensors to shared memory and change them for the other side too.
        self.images, self.labels, self.augment = images.numpy(), labels.numpy(), augment

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image = torch.from_numpy(self.images[index] / np.float32(255))[None]
        if self.augment:
            image = image.roll(int(torch.randint(-1, 2, ())), -1)
        return image, int(self.labels[index])


def for_training(pictures: Pictures) -> Dataset[tuple[torch.Tensor, int]]:
    """A copy as torchvision's FashionMNIST with its transforms, as most scripts have it, if that is installed."""
    if importlib.util.find_spec("torchvision") is None:
        return pictures
    from torchvision import datasets, transforms

    # Its constructor would read the files again, and only from its own layout of folders.
    dataset = object.__new__(datasets.FashionMNIST)
    dataset.data, dataset.targets = torch.tensor(pictures.images), torch.tensor(pictures.labels)
    dataset.transform = transforms.Compose([transforms.RandomCrop(_SIDE, padding=1), transforms.ToTensor()])
    dataset.target_transform = None
    return cast(Dataset[tuple[torch.Tensor, int]], dataset)


def _read_idx(folder: Path, name: str, dimensions: int) -> torch.Tensor:
    # torchvision keeps the files two folders down, and some mirrors put a dot before "idx".
    names = [each + suffix for each in (name, name.replace("-idx", ".idx")) for suffix in ("", ".gz")]
    paths = [folder / inner / each for inner in ("", "raw", "FashionMNIST/raw") for each in names]
    if (path := next((each for each in paths if each.is_file()), None)) is None:
        raise ValueError(f"{folder} has no {name} or {name}.gz")
    data = path.read_bytes()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except Exception as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    start = 4 + 4 * dimensions
    shape = [int.from_bytes(data[offset : offset + 4], "big") for offset in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, dimensions]) or len(data) - start != np.prod(shape, dtype=object) or not shape[0]:
        raise ValueError(f"{path} is not a whole IDX file of bytes with {dimensions} dimensions")
    return torch.from_numpy(np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy())


def _read(folder: Path, prefix: str) -> tuple[torch.Tensor, torch.Tensor]:
    images = _read_idx(folder, f"{prefix}-images-idx3-ubyte", 3)
    labels = _read_idx(folder, f"{prefix}-labels-idx1-ubyte", 1)
    if images.shape != (len(labels), _SIDE, _SIDE) or labels.max() >= CLASSES:
        raise ValueError(f"{folder} does not hold one label under {CLASSES} for each {_SIDE}x{_SIDE} image")
    return images, labels


def _draw(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy stripes, whose angle is the class."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(CLASSES, (count,), generator=generator)
    angles = (labels * torch.pi / CLASSES).view(-1, 1, 1)
    axis = torch.arange(_SIDE)
    phases = torch.rand(count, 1, 1, generator=generator) * torch.pi / 2
    stripes = torch.sin((axis * angles.cos() + axis[:, None] * angles.sin()) * 0.8 + phases)
    noise = torch.randn(count, _SIDE, _SIDE, generator=generator)
    return (128 + 60 * stripes + 50 * noise).clamp(0, 255).byte(), labels


def load(folder: Path | None, limit: int | None) -> tuple[str, Pictures, Pictures]:
    """Says what the pictures are, and returns the training and test sets. Raises ValueError for a bad folder."""
    folder = folder or (_DEBIAN if _DEBIAN.is_dir() else None)
    if folder is None:
        name, train, test = "drawn stripes", _draw(limit or 20_000, 0), _draw(2000, 1)
    else:
        name, train, test = f"Fashion-MNIST from {folder}", _read(folder, "train"), _read(folder, "t10k")
    return name, Pictures(train[0][:limit], train[1][:limit], augment=True), Pictures(*test, augment=False)
