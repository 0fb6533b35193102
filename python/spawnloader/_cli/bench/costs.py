"""The cases that measure memory and overheads. They need psutil."""

import argparse
import collections
import functools
import gc
import statistics
import time
from typing import Any

import spawnloader
from spawnloader._cli.bench import measure, sides, workloads
from spawnloader._cli.bench.measure import RATE, Table
from spawnloader._cli.bench.sides import OURS
from spawnloader._cli.bench.workloads import WORKLOADS, Cycle

_MB = 1 << 20


def _processes(loader: Any) -> list[Any]:
    import psutil

    return [psutil.Process(worker.pid) for worker in loader._iterator._workers]


def memory(args: argparse.Namespace) -> Table:
    import psutil

    def footprint(name: str, megabytes: int) -> tuple[float, dict[str, float]]:
        spawnloader.shutdown()
        gc.collect()
        dataset = workloads.Summed(megabytes)
        before = psutil.Process().memory_full_info()
        loader = sides.loaders(args.workers)[name](dataset, persistent_workers=True)
        collections.deque(loader, 0)
        workers = [process.memory_full_info() for process in _processes(loader)]
        after = psutil.Process().memory_full_info()
        # Linux divides each shared page among those that map it. Elsewhere the trainer's working set has them once.
        own, others = ("pss", "pss") if hasattr(after, "pss") else ("rss", "uss")
        added = getattr(after, own) - getattr(before, own) + sum(getattr(each, others) for each in workers)
        return added / _MB, {
            "a worker's private MB": statistics.mean(each.uss for each in workers) / _MB,
            "its commit, MB": statistics.mean(getattr(each, "data", each.vms) for each in workers) / _MB,
        }

    def measure_once(name: str) -> dict[str, float]:
        small, worker = footprint(name, 1)
        fits = name == OURS or psutil.virtual_memory().available > (args.workers + 3) << 30
        return ({"MB added by a 1 GB array": footprint(name, 1024)[0] - small} if fits else {}) | worker

    return measure.interleaved({name: functools.partial(measure_once, name) for name in (OURS, "stock spawn")}, 1)


def overheads(args: argparse.Namespace) -> Table:
    def ready_batches() -> dict[str, float]:
        with spawnloader.DataLoader(
            WORKLOADS["rows"].dataset(), 32, num_workers=args.workers, prefetch_factor=100, persistent_workers=True
        ) as loader:
            next(batches := iter(loader))
            time.sleep(1)  # Until the workers have made all that they may.
            workers = _processes(loader)
            before = sum(sum(each.cpu_times()[:2]) for each in workers)
            time.sleep(1)
            idle = sum(sum(each.cpu_times()[:2]) for each in workers) - before
            times = []
            for _ in range(100):
                start = time.perf_counter()
                batch = next(batches)
                times.append(time.perf_counter() - start)
                del batch
        spawnloader.shutdown()
        with spawnloader.DataLoader(WORKLOADS["images"].dataset(), 64, num_workers=args.workers) as loader:
            size = max(images.nbytes for images, _ in loader)
            share = loader.stats()["pool_bytes"] / (size * 2 * args.workers)
        return {
            "us for next() on a ready batch": statistics.median(times) * 1e6,
            "idle workers' CPU, ms a second": idle * 1000,
            "shared memory / batches in flight": share,
        }

    return measure.interleaved({OURS: ready_batches}, args.rounds)


def growth(args: argparse.Namespace) -> Table:
    def cost(batches: int, batch_size: int, leaves: int) -> Any:
        dataset = Cycle(functools.partial(workloads.wide, leaves=leaves), 101, batches * batch_size)

        def measure_once() -> dict[str, float]:
            spawnloader.shutdown()
            with spawnloader.DataLoader(
                dataset, batch_size, num_workers=args.workers, persistent_workers=True
            ) as loader:
                collections.deque(loader, 0)
                return {
                    "ms an epoch": batches / measure.epochs(loader)()[RATE] * 1000,
                    "shared MB": loader.stats()["pool_bytes"] / _MB,
                }

        return measure_once

    sizes = {
        OURS: (500, 32, 6),
        "10x the dataset": (5000, 32, 6),
        "10x the batch": (500, 320, 6),
        "10x the leaves": (500, 32, 60),
    }
    return measure.interleaved({name: cost(*size) for name, size in sizes.items()}, args.rounds)
