"""The cases that measure memory and overheads. They need psutil."""

import argparse
import collections
import functools
import gc
import statistics
import sys
import time
from typing import Any

import spawnloader
from spawnloader._cli.bench import measure, sides, starts, workloads
from spawnloader._cli.bench.measure import RATE, Table
from spawnloader._cli.bench.sides import OURS
from spawnloader._cli.bench.workloads import WORKLOADS, Cycle

_MB = 1 << 20


def _processes(loader: Any) -> list[Any]:
    import psutil

    return [psutil.Process(worker.pid) for worker in loader._iterator._workers]


def _footprint(make_loader: sides.Side, dataset: Any) -> tuple[float, dict[str, float]]:
    """The MB that an epoch with persistent workers adds to all processes together, and a worker's own figures."""
    import psutil

    spawnloader.shutdown()
    gc.collect()
    before = measure.memory_of(psutil.Process())
    loader = make_loader(dataset, persistent_workers=True)
    collections.deque(loader, 0)
    workers = [measure.memory_of(process) for process in _processes(loader)]
    added = measure.total_memory(measure.memory_of(psutil.Process()), workers) - measure.total_memory(before, [])
    return added / _MB, {
        "a worker's private MB": statistics.mean(each.private for each in workers) / _MB,
        "its commit, MB": statistics.mean(each.commit for each in workers) / _MB,
    }


def memory(args: argparse.Namespace) -> Table:
    import psutil

    def measure_once(name: str) -> dict[str, float]:
        make = sides.loaders(args.workers)[name]
        small, worker = _footprint(make, workloads.Summed(1))
        if name == "stock spawn" and psutil.virtual_memory().available < (args.workers + 3) << 30:
            return worker
        return {"MB added by a 1 GB array": _footprint(make, workloads.Summed(1024))[0] - small} | worker

    return measure.interleaved({name: functools.partial(measure_once, name) for name in sides.loaders(1)}, 1)


def list_memory(_args: argparse.Namespace) -> Table:
    """Workers read every path, in a random order."""
    paths, what = starts.paths(), "MB that the list adds to the workers"

    def measure_once(name: str) -> dict[str, float]:
        make = functools.partial(sides.loaders(8)[name], batch_size=4096, collate_fn=len, shuffle=True)
        return {what: _footprint(make, paths)[0] - _footprint(make, paths[:1000])[0]}

    cases = {name: functools.partial(measure_once, name) for name in (OURS, sides.STOCK)}
    one_copy = (sys.getsizeof(paths) + sum(map(sys.getsizeof, paths))) / _MB
    return measure.interleaved({**cases, "one copy": lambda: {what: one_copy}}, 1)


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
