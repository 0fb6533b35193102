"""The cases that count batches a second, with persistent workers."""

import argparse
import collections
import functools
import gc
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

import spawnloader
from spawnloader._cli.bench import measure, photos, sides, workloads
from spawnloader._cli.bench.measure import RATE, Table
from spawnloader._cli.bench.sides import OURS, STOCK
from spawnloader._cli.bench.workloads import WORKLOADS, Workload


def race(loaders: Mapping[str, Any], rounds: int, same_data: bool = True, **others: Any) -> Table:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # The trainer's other threads would spin on the workers' cores.
    try:
        if same_data:
            measure.require_same_data(loaders)
        else:
            for loader in reversed(list(loaders.values())):
                collections.deque(loader, 0)
        return measure.interleaved({name: measure.epochs(loader) for name, loader in loaders.items()} | others, rounds)
    finally:
        torch.set_num_threads(threads)
        for loader in loaders.values():
            getattr(loader, "close", gc.collect)()


def _limit(workload: Workload) -> Any:
    """The trainer reading batches that are there already, which no loader can exceed."""
    batches = [torch.ones(workload.batch_size, *workload.make(0)[0].shape) for _ in range(4)]
    return measure.epochs(batches)


def in_memory(name: str, args: argparse.Namespace) -> Table:
    workload = WORKLOADS[name]
    options = {"batch_size": workload.batch_size, "collate_fn": workload.collate_fn, "persistent_workers": True}
    loaders = {side: make(workload.dataset(), **options) for side, make in sides.everyone(args.workers).items()}
    limit = {"the limit": _limit(workload)} if name in ("images", "arrays") else {}
    return race(loaders, args.rounds, **limit)


def _photos(folder: str, *first: Any) -> Any:
    from torchvision import datasets, transforms

    photos.write(Path(folder))
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return datasets.ImageFolder(folder, transforms.Compose([*first, transforms.ToTensor(), normalise]))


def _repeated(dataset: Any) -> Any:
    return torch.utils.data.Subset(dataset, list(range(len(dataset))) * 16)


def jpeg(args: argparse.Namespace) -> Table:
    from torchvision import transforms

    with tempfile.TemporaryDirectory() as folder:
        # Not a random crop, because then the sides' data could not be compared.
        dataset = _repeated(_photos(folder, transforms.Resize(256), transforms.CenterCrop(224)))
        options = {"batch_size": 64, "collate_fn": None, "persistent_workers": True}
        return race(
            {name: make(dataset, **options) for name, make in sides.everyone(args.workers).items()}, args.rounds
        )


def native(args: argparse.Namespace) -> Table:
    from torchvision import transforms

    with tempfile.TemporaryDirectory() as folder:
        theirs = _photos(folder, transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip())
        datasets = {OURS: spawnloader.NativeDataset(args.native, folder), STOCK: theirs}
        makers = sides.loaders(args.workers)
        loaders = {name: makers[name](_repeated(each), 64, persistent_workers=True) for name, each in datasets.items()}
        return race(loaders, args.rounds, same_data=False)


def _seeded_and_not(dataset: Any, batch_size: int, args: argparse.Namespace, *others: str) -> Table:
    makers = sides.loaders(args.workers)
    chosen: dict[str, sides.Side] = {
        OURS: functools.partial(makers[OURS], seeding="batch"),
        "default seeding": makers[OURS],
    }
    chosen |= {name: makers[name] for name in others}
    return race(
        {name: make(dataset, batch_size, persistent_workers=True) for name, make in chosen.items()}, args.rounds
    )


def heavy_tail(args: argparse.Namespace) -> Table:
    return _seeded_and_not(workloads.HeavyTail(), 8, args, STOCK)


def seeding(args: argparse.Namespace) -> Table:
    return _seeded_and_not(WORKLOADS["rows"].dataset(), 32, args)


class _Moved:
    """The usual loop: each batch ends up on the GPU."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __iter__(self) -> Iterator[Any]:
        for batch in self._loader:
            yield [each.to("cuda", non_blocking=True) for each in batch]
        torch.cuda.synchronize()


def gpu(args: argparse.Namespace) -> Table:
    workload, makers = WORKLOADS["images"], sides.loaders(args.workers)
    ways: dict[str, tuple[str, dict[str, Any]]] = {
        OURS: (OURS, {"device": "cuda"}),
        "ours, pin_memory": (OURS, {"pin_memory": True}),
        STOCK: (STOCK, {"pin_memory": True}),
    }
    loaders = {
        name: _Moved(makers[side](workload.dataset(200), 64, persistent_workers=True, **extra))
        for name, (side, extra) in ways.items()
    }

    @functools.cache
    def pinned() -> torch.Tensor:
        return torch.ones(64, 3, 224, 224, pin_memory=True)

    def link() -> dict[str, float]:
        return {RATE: measure.epochs(_Moved([[pinned()]] * 100))()[RATE]}

    return race(loaders, args.rounds, True, **{"the link": link})


def gpu_tensors(args: argparse.Namespace) -> Table:
    makers, dataset = sides.loaders(min(args.workers, 4)), workloads.Cycle(workloads.on_gpu, 7, 64 * 200)
    return race(
        {name: _Moved(makers[name](dataset, 64, persistent_workers=True)) for name in (OURS, "stock spawn")},
        args.rounds,
    )
