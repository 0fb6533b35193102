"""Times loaders against each other: interleaved, and as medians."""

import collections
import gc
import hashlib
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from spawnloader._cli.bench.sides import PEERS

# For each side, each of its measures, and of that the median, lowest, highest and number of rounds.
Table = dict[str, dict[str, dict[str, float]]]
RATE = "batches a second"


def interleaved(sides: Mapping[str, Callable[[], Mapping[str, float]]], rounds: int) -> Table:
    """Another project's loader may fail, as stock does when it runs out of handles. That ends only its own rounds."""
    values: dict[str, dict[str, list[float]]] = {name: collections.defaultdict(list) for name in sides}
    running = dict(sides)
    for number in range(1, rounds + 1):
        for name, measure in list(running.items()):
            try:
                for what, value in measure().items():
                    values[name][what].append(value)
            except Exception as error:
                if not name.startswith(("stock", *PEERS)):
                    raise
                print(f"  {name} failed in round {number}, and ran no more: {error!r}", flush=True)
                del running[name]
    return {
        name: {
            what: {"median": statistics.median(all_), "lowest": min(all_), "highest": max(all_), "rounds": len(all_)}
            for what, all_ in own.items()
        }
        for name, own in values.items()
    }


def _digest(value: Any, digest: Any) -> None:
    digest.update(type(value).__name__.encode())
    if isinstance(value, torch.Tensor):
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(value.cpu().contiguous().numpy().data)
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            _digest(part, digest)
    else:
        digest.update(repr(value).encode())


def require_same_data(loaders: Mapping[str, Iterable[Any]]) -> None:
    """Checks that all sides give the same data, which also warms them up. Ours runs last, so no fork inherits it."""
    prints = {}
    for name, loader in reversed(list(loaders.items())):
        digest = hashlib.sha1(usedforsecurity=False)
        for batch in loader:
            _digest(batch, digest)
        prints[name] = digest.hexdigest()[:8]
    if len(set(prints.values())) != 1:
        raise RuntimeError(f"the loaders delivered different data: {prints}")


def read(value: Any) -> None:
    """Reads every value of a batch's tensors, as a training step would."""
    if isinstance(value, torch.Tensor):
        value.sum()
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            read(part)


def epochs(loader: Iterable[Any], at_least: float = 0.5) -> Callable[[], dict[str, float]]:
    """Times whole epochs, for at least that many seconds. Each batch is read."""

    def measure() -> dict[str, float]:
        start, cpu, count = time.perf_counter(), time.process_time(), 0
        while True:
            count += len(list(map(read, loader)))
            if (seconds := time.perf_counter() - start) >= at_least:
                return {RATE: count / seconds, "trainer CPU, us a batch": (time.process_time() - cpu) / count * 1e6}

    return measure


class Memory(NamedTuple):
    resident: int  # With shared pages: on Linux its share of each, and on Windows all that it has touched.
    private: int
    commit: int


def memory_of(process: Any) -> Memory:
    """Of a psutil process. On Windows the private memory is the commit, which is what runs out there."""
    if sys.platform == "win32":
        sizes = process.memory_info()
        return Memory(sizes.wset, sizes.pagefile, sizes.pagefile)
    sizes = process.memory_full_info()
    return Memory(sizes.pss, sizes.uss, sizes.data)


def total_memory(trainer: Memory, workers: list[Memory]) -> int:
    """Linux divides each shared page among those that map it. On Windows the trainer's working set has them once."""
    return trainer.resident + sum(each.private if sys.platform == "win32" else each.resident for each in workers)


def first_batches(make_loader: Callable[[], Iterable[Any]]) -> Callable[[], dict[str, float]]:
    def measure() -> dict[str, float]:
        gc.collect()  # Otherwise the new loader might find the last round's copy of the dataset.
        start, times = time.perf_counter(), {}
        loader = make_loader()
        for what in ("a new loader", "a later epoch"):
            next(batches := iter(loader))
            times[f"ms to the first batch of {what}"] = (time.perf_counter() - start) * 1000
            collections.deque(batches, 0)
            start = time.perf_counter()
        return times

    return measure
