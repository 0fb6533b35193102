"""The cases that time starting without persistent workers: a new loader, and a later epoch."""

import argparse
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from spawnloader._cli.bench import measure, sides
from spawnloader._cli.bench.measure import Table


@dataclasses.dataclass
class _Record:
    path: str
    label: int
    box: tuple[float, ...]


class _Labels:
    def __init__(self, records: list[_Record]) -> None:
        self.records = records

    def __getitem__(self, index: int) -> int:
        return self.records[index].label


def records() -> _Labels:
    return _Labels([_Record(f"{number}.jpg", number % 10, (0.0, 0.0, number / 2, 1.0)) for number in range(200_000)])


def arrays() -> list[Any]:
    return [np.full(16, number, np.float32) for number in range(100_000)]


def paths() -> list[str]:
    return [f"train/n{number % 1000:08}/image_{number}.jpg" for number in range(1_300_000)]


def first_batches(make_dataset: Callable[[], Any], args: argparse.Namespace) -> Table:
    dataset = make_dataset()
    makers = {
        name: functools.partial(make, dataset, 32, sampler=range(1024))
        for name, make in sides.loaders(args.workers).items()
    }
    measure.require_same_data({name: make() for name, make in makers.items()})
    return measure.interleaved({name: measure.first_batches(make) for name, make in makers.items()}, args.rounds)
