"""The cases that start as real projects do: a Lightning job, a detection index, and a project of many modules."""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from spawnloader._cli.bench import scripts
from spawnloader._cli.bench.measure import Table
from spawnloader._cli.bench.sides import OURS, STOCK

_MODULES, _CLASSES = 300, 30
# Each script fills these. A batch is a list whose last item holds its worker's process id.
_START = """
import json, os, random, sys, time, warnings
import numpy as np
import torch
from torch.utils.data import DataLoader

warnings.simplefilter("ignore")
waits, processes, sums = [], set(), []

def note(batch):
    sums.append(batch[0].sum().item())
    processes.add(int(batch[-1][0]))
"""
_END = """
    print(json.dumps([waits, len(processes), sums]))
"""
_PLAIN_LOOP = """
if __name__ == "__main__":
    random.seed(0)
    dataset, began = make(), time.perf_counter()
    loader = DataLoader(dataset, batch_size=8, num_workers=int(sys.argv[1]))
    for epoch in range(3):
        for step, batch in enumerate(loader):
            waits += [time.perf_counter() - began] * (step == 0)
            note(batch)
        began = time.perf_counter()
"""
_LIGHTNING = """
import logging
import lightning

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 256

    def __getitem__(self, index):
        return torch.rand(8), os.getpid()

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.since = torch.nn.Linear(8, 1), None

    def step(self, batch, is_timed):
        if is_timed:
            waits.append(time.perf_counter() - self.since)
        note(batch)
        self.since = time.perf_counter()
        return self.net(batch[0]).sum()

    def on_fit_start(self):
        self.since = time.perf_counter()

    def training_step(self, batch, number):
        return self.step(batch, number == 0)

    def validation_step(self, batch, number):
        self.step(batch, number == 0)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.001)

if __name__ == "__main__":
    logging.disable(logging.INFO)
    lightning.seed_everything(0, workers=True)
    loaders = [DataLoader(Rows(), batch_size=8, num_workers=int(sys.argv[1])) for _ in range(2)]
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    lightning.Trainer(accelerator="cpu", max_epochs=3, **quiet).fit(Model(), *loaders)
"""
_DETECTION = """
class Annotations(torch.utils.data.Dataset):
    def __init__(self, images):
        numbers = lambda count: [random.random() for _ in range(count)]
        self.all = [
            {"id": number, "image_id": number // 7, "bbox": numbers(4), "segmentation": [numbers(48)]}
            for number in range(7 * images)
        ]
        self.by_id, self.by_image = {each["id"]: each for each in self.all}, {}
        for each in self.all:
            self.by_image.setdefault(each["image_id"], []).append(each)

    def __len__(self):
        return 256

    def __getitem__(self, index):
        return np.array([each["bbox"] for each in self.by_image[37 * index]]), os.getpid()

def make():
    return Annotations(10_000)
"""
_LARGE = """
import project

def make():
    return project.part0.Data0()
"""
_CLASS = """
class Data{0}:
    def __len__(self):
        return 256

    def __getitem__(self, index):
        return scaled{0}(index), os.getpid()

def scaled{0}(index):
    return np.full(8, index * {0} + 1.0)
"""


def _write_project(folder: Path) -> None:
    (package := folder / "project").mkdir()
    (package / "__init__.py").write_text("".join(f"from . import part{number}\n" for number in range(_MODULES)))
    text = "import os\nimport numpy as np\n" + "".join(map(_CLASS.format, range(_CLASSES)))
    for number in range(_MODULES):
        (package / f"part{number}.py").write_text(text)


def _run(source: str, args: argparse.Namespace) -> Table:
    results: dict[str, list[float]] = {}

    def once(name: str) -> dict[str, float]:
        command = [sys.executable, *["-m", "spawnloader", "run"] * (name == OURS), str(script), str(args.workers)]
        waits, processes, results[name] = json.loads(subprocess.check_output(command, input=b"").splitlines()[-1])
        return {
            "seconds from the loader to its first batch": waits[0],
            "seconds to a later iterator's first batch": statistics.median(waits[1:]),
            "seconds to all iterators' first batches": sum(waits),
            "worker processes": processes,
        }

    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "train.py")).write_text(_START + source + _END)
        if _LARGE in source:
            _write_project(Path(folder))
        sides = {name: functools.partial(once, name) for name in (OURS, STOCK)}
        table = scripts.with_first_runs(sides, args.rounds, Path(folder))
    if results.get(STOCK, results[OURS]) != results[OURS]:
        raise RuntimeError("the loaders delivered different data")
    return table


# For each case: its title, how it runs, and the package that it needs.
CASES = {
    name: (f"A project's start: {title}", functools.partial(_run, source), needs)
    for name, title, source, needs in (
        ("project-lightning", "Lightning, with a sanity check and seeded workers", _LIGHTNING, "lightning"),
        ("project-detection", "an index of 70,000 annotations", _DETECTION + _PLAIN_LOOP, ""),
        ("project-large", f"{_MODULES} modules of its own", _LARGE + _PLAIN_LOOP, ""),
    )
}
