"""Times deaths, Ctrl+C and exits, and looks for growth and wrong batches over long runs. `dev.py soak` runs it."""

import _thread
import argparse
import collections
import contextlib
import ctypes
import gc
import itertools
import os
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
import warnings

import psutil
import torch

import spawnloader
from spawnloader import DataLoader, _native
from spawnloader._core import pools

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
BUSY = """
import time, warnings, spawnloader
warnings.simplefilter("ignore")
batches = iter(spawnloader.DataLoader(range(99), None, num_workers=8, collate_fn=lambda i: time.sleep(3600 * (i > 7))))
for _ in range(8):
    next(batches)
print(time.time(), flush=True)
"""


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        return torch.full((3000,), index), index


def stuck():
    batches = iter(DataLoader(range(9), None, num_workers=1, collate_fn=lambda index: time.sleep(3600 * index)))
    next(batches)
    return batches


def delay(action, expected):
    """From the action, on another thread, to the exception in a waiting next()."""
    batches, moments = stuck(), []
    threading.Timer(random.uniform(0.1, 0.2), lambda: (moments.append(time.perf_counter()), action(batches))).start()
    with contextlib.suppress(expected):
        next(batches)
    seconds = time.perf_counter() - moments[0]
    batches._workers[0].kill()
    return seconds


def exit_time(script):
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        last_line = float(process.stdout.readline())
    return time.time() - last_line


def show(name, measure, rounds):
    times = [measure() * 1000 for _ in range(rounds)]
    print(f"{name}: {statistics.median(times):.0f} ms ({min(times):.0f} to {max(times):.0f})", flush=True)


def resources():
    gc.collect()
    process = psutil.Process()
    if sys.platform == "win32":  # Wine does not count them.
        flags, ask = ctypes.c_ulong(), ctypes.windll.kernel32.GetHandleInformation
        handles = sum(ask(value, ctypes.byref(flags)) != 0 for value in range(4, 20_000, 4))
    else:
        handles = process.num_fds()
    hosts = [psutil.Process(pid) for pid, *_ in pools.pool().view()[0]]
    return {
        "trainer MB": process.memory_info().rss >> 20,
        "largest host MB": max((host.memory_info().rss for host in hosts), default=0) >> 20,
        "hosts": len(hosts),
        "handles": handles,
        "threads": process.num_threads(),
        "segments": _native.shared_memory_usage()[1],
    }


def watch(name, steps, count):
    """Returns whether the trainer or the hosts have grown by more than a twentieth."""
    collections.deque(itertools.islice(steps, count // 5), 0)
    before = resources()
    collections.deque(itertools.islice(steps, count - count // 5), 0)
    after = resources()
    changes = ", ".join(f"{what} {before[what]} -> {now}" for what, now in after.items())
    print(f"{count} {name}, from a fifth of the way to the end: {changes}", flush=True)
    return any(after[what] > 1.05 * before[what] for what in ("trainer MB", "largest host MB"))


def kills(library, count):
    dataset, chance, done, wrong = spawnloader.NativeDataset(library, "size 2000"), random.Random(1), 0, 0
    while done < count:
        with DataLoader(dataset, 4, num_workers=4, seeding="batch", max_restarts=10**6, timeout=60) as loader:
            seen = []
            for batch in (batches := iter(loader)):
                wrong += not torch.equal(
                    batch["values"], torch.arange(len(seen), len(seen) + 4.0)[:, None].expand(4, 3000)
                )
                seen += batch["tokens"]
                if chance.random() < 0.1:
                    time.sleep(chance.random() / 2000)
                    chance.choice(batches._workers).kill()
            wrong += len(seen) != len(dataset)
            done += loader.stats()["restarts"]
    del batch, seen
    spawnloader.shutdown()
    left = resources()
    print(f"{done} kills: {wrong} wrong batches; {left['hosts']} hosts and {left['segments']} segments left")
    return wrong + left["hosts"] + left["segments"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", required=True, help="the library that tests/datasets/obedient.cpp builds")
    parser.add_argument("--share", type=float, default=1, help="run only this share of each long run")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    show(
        "a worker's death to the exception",
        lambda: delay(lambda it: os.kill(it._workers[0].pid, KILL), spawnloader.WorkerDied),
        5,
    )
    show("Ctrl+C to KeyboardInterrupt", lambda: delay(lambda _: _thread.interrupt_main(), KeyboardInterrupt), 5)
    show("exit with 8 busy workers", lambda: exit_time(BUSY), 3)
    show("exit with torch and no loader", lambda: exit_time("import time, torch; print(time.time(), flush=True)"), 3)

    table = torch.utils.data.TensorDataset(torch.rand(1000, 3000))

    def broken_epochs(dataset):
        while True:
            yield len(list(itertools.islice(DataLoader(dataset, 4, num_workers=2), 3)))

    def scaled(count):
        return max(int(count * args.share), 5)

    failures = watch("native epochs with early breaks", broken_epochs(table), scaled(1000))
    failures += watch("Python epochs with early breaks", broken_epochs(Rows()), scaled(1000))
    failures += watch(
        "loaders", (len(list(DataLoader(table, 50, num_workers=2))) for _ in itertools.count()), scaled(200)
    )
    with DataLoader(table, num_workers=2, persistent_workers=True) as loader:
        failures += watch("batches", (None for _ in itertools.count() for _ in loader), scaled(10**6))
    return 1 if kills(args.library, scaled(2000)) or failures else 0


if __name__ == "__main__":
    sys.exit(main())
