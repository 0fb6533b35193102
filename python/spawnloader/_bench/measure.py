"""Times loaders against each other: interleaved, and as medians."""

import hashlib
import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils import data

import spawnloader
from spawnloader._bench.workloads import Workload

OURS = "spawnloader"
Side = Callable[..., Any]


class Figure(NamedTuple):
    median: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, values: list[float]) -> "Figure":
        return cls(statistics.median(values), min(values), max(values))


def sides(workers: int) -> dict[str, Side]:
    def stock(method: str) -> Side:
        return lambda *args, **kwargs: data.DataLoader(
            *args, num_workers=workers, multiprocessing_context=method, **kwargs
        )

    found: dict[str, Side] = {
        OURS: lambda *args, **kwargs: spawnloader.DataLoader(*args, num_workers=workers, **kwargs)
    }
    found |= {
        f"stock {method}": stock(method)
        for method in ("fork", "spawn")
        if method in multiprocessing.get_all_start_methods()
    }
    found["no workers"] = lambda *args, persistent_workers=False, **kwargs: data.DataLoader(*args, **kwargs)
    return found


def _digest(value: Any, digest: Any) -> None:
    digest.update(type(value).__name__.encode())
    if isinstance(value, torch.Tensor):
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(value.contiguous().numpy().data)
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            _digest(part, digest)
    else:
        digest.update(repr(value).encode())


def _fingerprint(loader: Any) -> bytes:
    digest = hashlib.sha1(usedforsecurity=False)
    for batch in loader:
        _digest(batch, digest)
    return digest.digest()


def throughput(workload: Workload, contestants: Mapping[str, Side], rounds: int) -> dict[str, dict[str, Figure]]:
    """Batches a second over whole epochs of persistent workers, and the trainer's CPU time for each batch."""
    options = {"batch_size": workload.batch_size, "collate_fn": workload.collate_fn, "persistent_workers": True}
    loaders = {name: make(workload.dataset(), **options) for name, make in contestants.items()}
    # This epoch also warms every side up. Ours goes last, so that no forked worker inherits its batches.
    prints = {name: _fingerprint(loader) for name, loader in reversed(loaders.items())}
    if len(set(prints.values())) != 1:
        raise RuntimeError(f"the loaders delivered different data for {workload.title}")
    rates: dict[str, list[float]] = {name: [] for name in loaders}
    costs: dict[str, list[float]] = {name: [] for name in loaders}
    for _ in range(rounds):
        for name, loader in loaders.items():
            start, cpu = time.perf_counter(), time.process_time()
            count = sum(1 for _ in loader)
            rates[name].append(count / (time.perf_counter() - start))
            costs[name].append((time.process_time() - cpu) / count * 1e6)
    return {
        name: {"batches_per_second": Figure.of(rates[name]), "trainer_cpu_us": Figure.of(costs[name])}
        for name in loaders
    }


def first_batch(dataset: Any, contestants: Mapping[str, Side], rounds: int) -> dict[str, Figure]:
    """Milliseconds from iter() to the first batch of a later epoch, without persistent workers."""
    loaders = {name: make(dataset, batch_size=32, sampler=range(1024)) for name, make in contestants.items()}
    times: dict[str, list[float]] = {name: [] for name in loaders}
    for _ in range(1 + rounds):
        for name, loader in loaders.items():
            start = time.perf_counter()
            batches = iter(loader)
            next(batches)
            times[name].append((time.perf_counter() - start) * 1000)
            list(batches)
    return {name: Figure.of(values[1:]) for name, values in times.items()}
