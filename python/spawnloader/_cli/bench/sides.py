"""The loaders that are compared, each set up as its own documentation advises."""

import functools
import importlib.util
import multiprocessing
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from torch.utils import data

import spawnloader

OURS = "spawnloader"
PEERS = ("torchdata", "spdl", "torchvision.io", "dali")
Side = Callable[..., Any]
# What a script on this system gets today.
STOCK = "stock fork" if "fork" in multiprocessing.get_all_start_methods() else "stock spawn"


def loaders(workers: int) -> dict[str, Side]:
    """The loaders that take all of DataLoader's arguments."""
    found: dict[str, Side] = {OURS: functools.partial(spawnloader.DataLoader, num_workers=workers)}
    for name in dict.fromkeys((STOCK, "stock spawn")):
        found[name] = functools.partial(data.DataLoader, num_workers=workers, multiprocessing_context=name.split()[1])
    return found


def everyone(workers: int) -> dict[str, Side]:
    found = loaders(workers)
    found["no workers"] = lambda *args, persistent_workers=False, **kwargs: data.DataLoader(*args, **kwargs)
    for package, peer in (("torchdata", _torchdata), ("spdl", _Spdl)):
        if importlib.util.find_spec(package):
            found |= {f"{package} {plural}": functools.partial(peer, workers, method) for plural, method in _METHODS}
    return found


_METHODS = (("threads", "thread"), ("processes", "process"))


class _Fetch:
    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any] | None) -> None:
        self._dataset, self._collate = dataset, collate_fn or data.default_collate

    def __call__(self, indices: list[int]) -> Any:
        return self._collate([self._dataset[index] for index in indices])


def _batches(dataset: Any, batch_size: int) -> Any:
    return data.BatchSampler(range(len(dataset)), batch_size, False)


def _torchdata(workers: int, method: str, dataset: Any, batch_size: int, collate_fn: Any, **_: Any) -> Any:
    from torchdata import nodes

    source = nodes.SamplerWrapper(_batches(dataset, batch_size))
    return nodes.Loader(nodes.ParallelMapper(source, _Fetch(dataset, collate_fn), workers, method=method))


_own = threading.local()


def _keep(fetch: _Fetch) -> None:
    torch.set_num_threads(1)
    _own.fetch = fetch


def _fetch_with_kept(indices: list[int]) -> Any:
    return _own.fetch(indices)


class _Spdl:
    def __init__(self, workers: int, method: str, dataset: Any, batch_size: int, collate_fn: Any, **_: Any) -> None:
        self._workers, self._batches = workers, _batches(dataset, batch_size)
        self._fetch: Callable[[list[int]], Any] = _Fetch(dataset, collate_fn)
        self._executor = None
        if method == "process":  # The dataset is sent to each process once.
            self._executor = ProcessPoolExecutor(workers, initializer=_keep, initargs=(self._fetch,))
            self._fetch = _fetch_with_kept

    def __iter__(self) -> Iterator[Any]:
        from spdl.pipeline import PipelineBuilder

        builder = PipelineBuilder().add_source(self._batches)
        builder = builder.pipe(self._fetch, concurrency=self._workers, executor=self._executor, output_order="input")
        pipeline = builder.add_sink(2 * self._workers).build(num_threads=self._workers)
        with pipeline.auto_stop():
            yield from pipeline

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown()
