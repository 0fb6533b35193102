"""Learns Fashion-MNIST through eight workers, with no main guard and with lambdas in its transforms.

    python examples/fashion_mnist.py [FOLDER]

The folder holds the four .gz files of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017). The default is where Debian's
dataset-fashion-mnist puts them.
"""

import gzip
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torchvision import transforms

from spawnloader import DataLoader

FOLDER = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
MEAN, DEVIATION = 0.286, 0.353


def read(name, header):
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)


class Clothes(torch.utils.data.Dataset):
    def __init__(self, part, transform):
        self.images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
        self.labels = read(f"{part}-labels-idx1-ubyte.gz", 8)
        self.transform = transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(self.images[index]), int(self.labels[index])


normalise = transforms.Lambda(lambda pixels: torch.from_numpy((pixels / np.float32(255) - MEAN) / DEVIATION))
augment = transforms.Compose([normalise, lambda image: image.flip(-1) if torch.rand(()) < 0.5 else image])
train = DataLoader(Clothes("train", augment), batch_size=128, shuffle=True, num_workers=8)
test = DataLoader(Clothes("t10k", normalise), batch_size=500, num_workers=8)

torch.manual_seed(0)
torch.set_num_threads(1)  # The net is too small for more.
model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, 10))
optimizer = torch.optim.Adam(model.parameters())

for epoch in range(1, 3):
    start = time.perf_counter()
    for images, labels in train:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    with torch.no_grad():
        right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in test)
    print(f"epoch {epoch}: accuracy {right / len(test.dataset):.1%} in {time.perf_counter() - start:.1f} s")
