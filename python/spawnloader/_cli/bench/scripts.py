"""The cases that run a whole unchanged script, timed from the start of its process. They need psutil."""

import argparse
import contextlib
import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from spawnloader._cli.bench import measure, photos
from spawnloader._cli.bench.measure import Table
from spawnloader._cli.bench.sides import OURS, STOCK
from spawnloader._trainer.hosts import past_runs

FIRST_BATCH, EPOCH, WHOLE = "seconds to the first batch", "seconds for a later epoch", "seconds in all"
MEMORY = "peak MB of all processes"
FIRST_RUN = "ours, first run"
_PERSISTENT = "spawn, persistent"
# Stock spawn takes minutes, so it has one round, in which its memory is read too.
_SLOW = ("stock spawn", _PERSISTENT)
# Reading a process's memory slows it, so a timed run reads it seldom.
_SAMPLING_SECONDS, _TIMED_SAMPLING_SECONDS = 0.05, 1.0

# Each defines `make(size)`, which returns a dataset whose inputs have 32 features after `prepare`.
_TABLE = """
def make(size):
    return torch.utils.data.TensorDataset(torch.randn(4 * size, 32), torch.randint(10, (4 * size,)))
"""
_FOLDER = """
from torchvision import datasets, transforms

def make(size):
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    steps = steps if size > 256 else [transforms.Resize(256), transforms.CenterCrop(224)]
    steps += [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    folder = datasets.ImageFolder(os.path.join(os.path.dirname(__file__), "photos"), transforms.Compose(steps))
    return torch.utils.data.Subset(folder, [index % len(folder) for index in range(size)])

def prepare(images):
    return images.reshape(len(images), 32, -1).mean(2)
"""
_PHOTOS = """
import glob, random
%s

class Photos(torch.utils.data.Dataset):
    def __init__(self, size):
        paths = sorted(glob.glob(os.path.join(os.path.dirname(__file__), "photos", "*", "*.jpg")))
        self.paths = [paths[index %% len(paths)] for index in range(size)]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        top, left = random.randrange(32), random.randrange(32)
        %s
        return image, torch.tensor(index %% 10)

def make(size):
    return Photos(size)

def prepare(images):
    return images.reshape(len(images), 32, -1).mean(2)
"""
_PILLOW = _PHOTOS % (
    "from PIL import Image\nimport torchvision.transforms.functional as TF",
    """image = Image.open(self.paths[index]).convert("RGB").resize((256, 256))
        image = TF.normalize(TF.to_tensor(TF.crop(image, top, left, 224, 224)), [0.5] * 3, [0.25] * 3)""",
)
_OPENCV = _PHOTOS % (
    "import cv2",
    """image = cv2.resize(cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB), (256, 256))
        image = torch.from_numpy(image[top : top + 224, left : left + 224]).permute(2, 0, 1).float() / 255""",
)
_OWN = """
class Signals(torch.utils.data.Dataset):
    def __init__(self, size):
        self.signals = np.random.default_rng(size).normal(size=(size, 1024)).astype(np.float32)

    def __len__(self):
        return len(self.signals)

    def __getitem__(self, index):
        %s

def make(size):
    return Signals(4 * size)
"""
_NUMPY = _OWN % "return np.abs(np.fft.rfft(self.signals[index] * np.random.rand()))[:32].astype(np.float32), index % 10"
_TORCH = _OWN % "return torch.fft.rfft(torch.from_numpy(self.signals[index]) * torch.rand(1)).abs()[:32], index % 10"
_WRAP = _OWN % "return torch.from_numpy(self.signals[index, :32]).float() * 0.5, torch.tensor(index % 10)"
_SCRIPT = """
import json, multiprocessing, os, sys, time, warnings
import numpy as np
import torch
from torch.utils.data import DataLoader

def prepare(inputs):
    return inputs
%s
if __name__ == "__main__":
    method, workers, is_persistent, epochs = json.loads(sys.argv[1])
    multiprocessing.set_start_method(method)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    train = DataLoader(make(1024), batch_size=64, shuffle=True, num_workers=workers, persistent_workers=is_persistent)
    test = DataLoader(make(256), batch_size=64, num_workers=workers, persistent_workers=is_persistent)
    model = torch.nn.Linear(32, 10)
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    first, ends, results = None, [], []
    for epoch in range(epochs):
        for inputs, labels in train:
            first = first or time.time()
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(prepare(inputs)), labels).backward()
            optimizer.step()
        with torch.no_grad():
            results.append(sum(model(prepare(inputs)).sum().item() for inputs, _ in test))
        ends.append(time.time())
    print(json.dumps([first, ends, results]))
"""


def _is_being_created(process: Any) -> bool:
    """Whether the process is still starting. Until it has, Wine reports the caller's own memory for it."""
    import psutil

    before, peak, after = (each.memory_info().peak_wset for each in (psutil.Process(), process, psutil.Process()))
    return bool(before <= peak <= after)


def _memory_of(root: Any) -> tuple[int, int]:
    """The memory of all processes together, and the private memory of the largest worker."""
    import psutil

    sizes = []
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                if not (sys.platform == "win32" and _is_being_created(process)):
                    sizes.append(measure.memory_of(process))
    if not sizes:
        return 0, 0
    *workers, trainer = sorted(sizes, key=lambda each: each.resident)  # On Windows, `run` starts the trainer.
    return measure.total_memory(trainer, workers), max((each.private for each in workers), default=0)


def _run_and_watch(command: list[str], interval: float) -> tuple[bytes, dict[str, float]]:
    """The command's output, and its peak memory. That is read once in each interval."""
    import psutil

    samples = []
    with psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            samples.append(_memory_of(process))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(interval)
        output = process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    total, worker = (max(each) / (1 << 20) for each in zip(*samples, strict=True))
    return output, {MEMORY: total, "a worker's private MB": worker}


def with_first_runs(sides: Mapping[str, Callable[[], Mapping[str, float]]], rounds: int, folder: Path) -> Table:
    """Adds a side for a script's first run, in which spawnloader does not know yet which hosts it will need."""
    numbers = itertools.count()

    def remembering_in(name: str) -> Mapping[str, float]:
        with mock.patch.dict(os.environ, {past_runs.FOLDER_VARIABLE: str(folder / name)}):
            return sides[OURS]()

    def first_run() -> Mapping[str, float]:
        return remembering_in(f"cache-{next(numbers)}")

    table = measure.interleaved({FIRST_RUN: first_run, **sides, OURS: lambda: remembering_in("cache-0")}, rounds)
    return {OURS: table[OURS]} | table


def _run(dataset: str, epochs: int, args: argparse.Namespace) -> Table:
    results: dict[str, Any] = {}

    def command(name: str) -> list[str]:
        method = "spawn" if "spawn" in name.replace(",", "").split() else STOCK.split()[1]
        settings = [method, 0 if name == "no workers" else args.script_workers, name == _PERSISTENT, epochs]
        return [sys.executable, *["-m", "spawnloader", "run"] * (name == OURS), str(script), json.dumps(settings)]

    def times(name: str) -> dict[str, float]:
        start = time.time()
        if name in _SLOW:
            output, sizes = _run_and_watch(command(name), _TIMED_SAMPLING_SECONDS)
        else:
            output, sizes = subprocess.check_output(command(name), input=b""), {}
        first, ends, results[name] = json.loads(output)
        later = statistics.median(after - before for before, after in itertools.pairwise(ends))
        return {FIRST_BATCH: first - start, EPOCH: later, WHOLE: time.time() - start} | sizes

    def memory(name: str) -> dict[str, float]:
        return _run_and_watch(command(name), _SAMPLING_SECONDS)[1]

    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "train.py")).write_text(_SCRIPT % dataset)
        if dataset in (_FOLDER, _PILLOW, _OPENCV):
            (place := Path(folder, "photos")).mkdir()
            photos.write(place)
        quick = [name for name in (OURS, STOCK, "no workers") if name not in _SLOW]
        table = with_first_runs(
            {name: functools.partial(times, name) for name in quick}, args.rounds, Path(folder, "a")
        )
        sizes = with_first_runs({name: functools.partial(memory, name) for name in quick}, 1, Path(folder, "b"))
        for name, figures in sizes.items():
            table[name] |= figures
        table |= measure.interleaved({name: functools.partial(times, name) for name in _SLOW}, 1)
    # Loaders without workers, or with persistent ones, draw other random numbers, and so are not compared.
    if any(results.get(name, results[OURS]) != results[OURS] for name in (STOCK, "stock spawn")):
        raise RuntimeError("the loaders delivered different data")
    return table


# For each case: its title, how it runs, and the package that it needs.
CASES = {
    name: (f"A whole script: {title}", functools.partial(_run, dataset, epochs), needs)
    for name, title, dataset, epochs, needs in (
        ("script-folder", "ImageFolder", _FOLDER, 3, "torchvision"),
        ("script-pillow", "own dataset, Pillow", _PILLOW, 3, "torchvision"),
        ("script-opencv", "own dataset, OpenCV", _OPENCV, 3, "cv2"),
        ("script-table", "TensorDataset", _TABLE, 3, "psutil"),
        ("script-numpy", "own dataset, NumPy", _NUMPY, 3, "psutil"),
        ("script-wrap", "own dataset, arrays wrapped as tensors", _WRAP, 3, "psutil"),
        ("script-torch", "own dataset, torch", _TORCH, 3, "psutil"),
        ("script", "TensorDataset for 10 epochs", _TABLE, 10, "psutil"),
    )
}
