"""`python -m spawnloader demo`: the same training run with stock spawn and with spawnloader."""

import argparse
import statistics
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils import data
from tqdm import tqdm

import spawnloader
from spawnloader._cli.arguments import positive
from spawnloader._cli.demo import images


def _train(name: str, loader: Any, test: images.Pictures, epochs: int) -> tuple[list[float], float]:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, images.CLASSES))
    optimizer = torch.optim.Adam(model.parameters())
    seconds = []
    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        # With disable=None, there is no bar unless the stream is a terminal.
        for batch, labels in tqdm(loader, desc=f"{name}, epoch {epoch}", leave=False, file=sys.stderr, disable=None):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), labels).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - start)
        print(f"{name:<12} epoch {epoch}: {seconds[-1]:6.1f} s", flush=True)
    with torch.no_grad():
        right = sum((model(batch).argmax(1) == labels).sum().item() for batch, labels in data.DataLoader(test, 1000))
    print(f"{name:<12} accuracy: {right / len(test):.2%}\n", flush=True)
    return seconds, right / len(test)


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m spawnloader demo", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="Fashion-MNIST's IDX files; without them it draws its own")
    parser.add_argument("--workers", type=positive, default=8)
    parser.add_argument("--epochs", type=positive, default=3)
    parser.add_argument("--samples", type=positive, help="train on only this many")
    args = parser.parse_args(arguments)
    try:
        name, train, test = images.load(args.folder, args.samples)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{name}: {len(train)} images, {args.workers} workers\n", flush=True)

    warnings.filterwarnings("ignore", "This DataLoader will create")
    torch.set_num_threads(1)  # The net is too small for more, and they would spin on the workers' cores.
    options: dict[str, Any] = {"batch_size": 128, "shuffle": True, "num_workers": args.workers}
    stock_loader = data.DataLoader(images.for_training(train), multiprocessing_context="spawn", **options)
    stock = _train("stock spawn", stock_loader, test, args.epochs)
    ours = _train("spawnloader", spawnloader.DataLoader(images.for_training(train), **options), test, args.epochs)

    summary = f"spawnloader was {sum(stock[0]) / sum(ours[0]):.1f}x as fast in all"
    if args.epochs > 1:
        summary += (
            f", and {statistics.mean(stock[0][1:]) / statistics.mean(ours[0][1:]):.1f}x once its workers were warm"
        )
    print(f"{summary}. The accuracy is {'the same' if stock[1] == ours[1] else 'DIFFERENT'}.")
    return 0
