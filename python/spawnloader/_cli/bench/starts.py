"""The cases that time starting: a new loader and a later epoch without persistent workers, and a whole script."""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spawnloader._cli.bench import measure, sides
from spawnloader._cli.bench.measure import Table
from spawnloader._cli.bench.sides import OURS

_SCRIPT = """
import sys, warnings, torch
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    options = dict(batch_size=64, num_workers=int(sys.argv[1]), multiprocessing_context=sys.argv[2])
    train, test = (TensorDataset(torch.randn(size, 32), torch.randint(10, (size,))) for size in (4096, 1024))
    train, test = DataLoader(train, shuffle=True, **options), DataLoader(test, **options)
    model = torch.nn.Linear(32, 10)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for epoch in range(10):
        for inputs, labels in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        with torch.no_grad():
            print(sum(model(inputs).sum().item() for inputs, _ in test))
"""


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


def whole_script(args: argparse.Namespace) -> Table:
    outputs = set()

    def run(script: Path, name: str) -> dict[str, float]:
        ours, method = (["-m", "spawnloader", "run"], "spawn") if name == OURS else ([], name.split()[1])
        start = time.perf_counter()
        outputs.add(subprocess.check_output([sys.executable, *ours, str(script), str(args.workers), method], input=b""))
        return {"seconds": time.perf_counter() - start}

    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "train.py")).write_text(_SCRIPT)
        table = measure.interleaved(
            {name: functools.partial(run, script, name) for name in sides.loaders(1)}, args.rounds
        )
    if len(outputs) != 1:
        raise RuntimeError("the loaders delivered different data")
    return table
