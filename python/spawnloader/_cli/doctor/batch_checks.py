"""The self-test's comparisons with the stock loader."""

import importlib.util
import random
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch.utils import data

import spawnloader
from spawnloader._cli.doctor.outcomes import CheckSkipped, require
from spawnloader._core import pools
from spawnloader._core.options import Options
from spawnloader._trainer import explanation

_WORKERS = 2
_BENCHMARK_SECONDS = 3
# It stands for a user's script. A class of this module would bring the module's imports into each host.
_WRAPPING_SCRIPT = """
import numpy as np
import torch

class Windows(torch.utils.data.Dataset):
    series = np.arange(700, dtype=np.float32).reshape(100, 7)

    def __len__(self):
        return 80

    def __getitem__(self, index):
        return torch.from_numpy(self.series[index : index + 20]).t() * torch.rand(1), torch.tensor(index % 10)
"""


class _Augmented(data.Dataset[dict[str, Any]]):
    """Its samples use torch's, NumPy's and Python's generators, and hold both a large array and small values."""

    def __init__(self) -> None:
        self.table = np.arange(40 * 30_000, dtype=np.float32).reshape(40, -1)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = torch.from_numpy(self.table[index]) + torch.rand(30_000)
        return {"image": image, "mask": np.random.rand(4, 4) > 0.5, "weight": random.random(), "index": index}


class _Images(data.Dataset[tuple[torch.Tensor, int]]):
    def __init__(self) -> None:
        self.image = torch.rand(3, 224, 224)

    def __len__(self) -> int:
        return 1_000_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.image, index


class _Picture(data.Dataset[tuple[Any, int]]):
    def __init__(self, path: Path) -> None:
        self.path = path

    def __len__(self) -> int:
        return 24

    def __getitem__(self, index: int) -> tuple[Any, int]:
        import PIL.Image

        return np.array(PIL.Image.open(self.path).convert("RGB").resize((96, 96))), index


def _seeded_epoch(loader: Iterable[Any]) -> list[torch.Tensor]:
    torch.manual_seed(0)
    return [leaf for batch in loader for leaf in (batch.values() if isinstance(batch, dict) else batch)]


def _are_equal(ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> bool:
    return [each.dtype for each in ours] == [each.dtype for each in theirs] and all(map(torch.equal, ours, theirs))


def parity() -> dict[str, Any]:
    dataset = _Augmented()
    options: dict[str, Any] = {"batch_size": 6, "shuffle": True, "num_workers": _WORKERS}
    stock = _seeded_epoch(data.DataLoader(dataset, multiprocessing_context="spawn", **options))
    loader = spawnloader.DataLoader(dataset, **options)
    require(_are_equal(_seeded_epoch(loader), stock), "the batches differ from the stock loader's")
    require(_are_equal(_seeded_epoch(loader), stock), "on warm hosts, the batches differ from the stock loader's")
    with_lambda = spawnloader.DataLoader(dataset, collate_fn=lambda samples: data.default_collate(samples), **options)
    require(_are_equal(_seeded_epoch(with_lambda), stock), "with a lambda, the batches differ from the stock loader's")
    return {"tensors_compared": 3 * len(stock)}


def light_hosts() -> dict[str, Any]:
    spawnloader.shutdown()  # A host that has torch already would use it.
    exec(_WRAPPING_SCRIPT, script := {"__name__": "__main__"})
    dataset = cast(Any, script["Windows"])()
    light, plain = (spawnloader.DataLoader(dataset, 8, num_workers=1, light_hosts=on) for on in (True, False))
    batches = _seeded_epoch(light)
    report = explanation.explain(light, Options.of(light))
    imports = [package for each in report["imports"] for package in each["packages"]]
    require("torch" not in imports, f"the worker imported torch: {report['light_tensors']}")
    require(_are_equal(batches, _seeded_epoch(plain)), "the batches differ from those of a worker with torch")
    return {"imports": imports}


def image_cache() -> dict[str, Any]:
    if importlib.util.find_spec("PIL") is None:
        raise CheckSkipped("Pillow is not installed")
    import PIL.Image

    noise, hits = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        dataset = _Picture(Path(folder, "picture.png"))
        loader = spawnloader.DataLoader(dataset, 4, num_workers=_WORKERS)
        for _ in ("written", "written again"):
            PIL.Image.fromarray(noise.integers(0, 256, (300, 400, 3), dtype=np.uint8)).save(dataset.path)
            stock = _seeded_epoch(data.DataLoader(dataset, 4))
            for _ in range(3):
                require(_are_equal(_seeded_epoch(loader), stock), "the images differ from Pillow's")
            hits.append(loader.stats()["cache"]["hits"])
    require(all(hits), "no image came from the cache")
    return {"hits": hits}


def native_pipelines() -> dict[str, Any]:
    if importlib.util.find_spec("torchvision") is None:
        raise CheckSkipped("torchvision is not installed")
    import PIL.Image
    import torchvision
    from torchvision import transforms

    with tempfile.TemporaryDirectory() as folder:
        noise = np.random.default_rng(0)
        for number in range(12):
            (path := Path(folder, str(number % 2), f"{number}.jpg")).parent.mkdir(exist_ok=True)
            picture = PIL.Image.fromarray(noise.integers(0, 256, (30, 40, 3), dtype=np.uint8))
            picture.resize((200 + 13 * number, 260 - 7 * number)).save(path, subsampling=number % 3)
        steps = [
            transforms.RandomResizedCrop(96),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
        dataset = torchvision.datasets.ImageFolder(folder, transforms.Compose(steps))
        here = _seeded_epoch(spawnloader.DataLoader(dataset, 4))
        require(_are_equal(here, _seeded_epoch(data.DataLoader(dataset, 4))), "the images differ from torchvision's")
        native, plain = (spawnloader.DataLoader(dataset, 4, num_workers=_WORKERS, native=on) for on in (True, False))
        require(_are_equal(_seeded_epoch(native), _seeded_epoch(plain)), "workers' images differ from torchvision's")
    if not (pipeline := native.stats().get("pipeline")):
        raise CheckSkipped(f"no step runs natively with torchvision {torchvision.__version__}")
    return {"torchvision": torchvision.__version__, "pillow": PIL.__version__, "pipeline": pipeline}


def _speed(loader: Iterable[Any]) -> dict[str, float]:
    start = time.perf_counter()
    batches = iter(loader)
    next(batches)
    first = time.perf_counter() - start
    for _ in range(4 * _WORKERS):  # By then every worker has started, and what was prefetched has been taken.
        next(batches)
    start, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _BENCHMARK_SECONDS:
        next(batches)
        count += 1
    return {"first_batch_seconds": round(first, 2), "batches_a_second": round(count / seconds, 1)}


def benchmark() -> dict[str, Any]:
    """Records the speed. The check passes however slow the loader is."""
    dataset = _Images()
    return {
        "batch": f"32 float32 images of 3x224x224, from {_WORKERS} workers",
        "hosts_were_warm": len(pools.pool().view()[0]) >= _WORKERS,
        "spawnloader": _speed(spawnloader.DataLoader(dataset, 32, num_workers=_WORKERS)),
        "stock_spawn": _speed(data.DataLoader(dataset, 32, num_workers=_WORKERS, multiprocessing_context="spawn")),
    }
