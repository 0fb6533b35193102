"""The self-test's checks that a death is reported, and that nothing is left behind."""

import ctypes
import gc
import json
import os
import subprocess
import sys
import time
import warnings
from typing import Any

import torch

import spawnloader
from spawnloader import _native
from spawnloader._cli.doctor import processes
from spawnloader._cli.doctor.outcomes import CheckFailed, require
from spawnloader._core import pools

_ITERATORS = 24
# Its worker starts a child and then hangs in a sample. The worker imports no torch, so that it starts quickly.
_TRAINER = """
import json, os, subprocess, sys, time
import spawnloader
def collate(index):
    time.sleep(600 * index)
    return os.getpid(), subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid
batches = iter(spawnloader.DataLoader(range(2), None, num_workers=1, collate_fn=collate))
segment = spawnloader._native.Segment(4096)
print(json.dumps([os.getpid(), next(batches), segment.name]), flush=True)
next(batches)
"""


def _sample(index: int) -> tuple[torch.Tensor, int]:
    return torch.full((20_000,), index), os.getpid()


def _fail_an_assertion(_index: int) -> None:
    if sys.platform == "win32":
        ctypes.CDLL("ucrtbase")._wassert("failed on purpose", "self-test", 1)
    os.abort()


def _loader(length: int, workers: int, collate: Any = _sample, **options: Any) -> Any:
    indices: Any = range(length)
    return spawnloader.DataLoader(indices, None, num_workers=workers, collate_fn=collate, **options)


def _death_in(batches: Any) -> spawnloader.WorkerDied:
    try:
        for _ in batches:
            pass
    except spawnloader.WorkerDied as death:
        return death
    raise CheckFailed("a worker's death was not reported")


def killed_worker() -> dict[str, Any]:
    batches = iter(_loader(100, 1))
    _, victim = next(batches)
    start = time.perf_counter()
    processes.kill(victim)
    require(_death_in(batches).pid == victim, "WorkerDied names another process")
    seconds = time.perf_counter() - start

    seen = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "spawnloader: restart")
        for values, pid in (loader := _loader(20, 1, max_restarts=1)):
            seen.append(int(values[-1]))
            if len(seen) == 5:
                processes.kill(pid)
    require(seen == list(range(20)) and loader.stats()["restarts"] == 1, "a restarted worker lost or repeated a batch")

    # If this shows a dialog, the timeout ends the wait for it.
    failed = _death_in(_loader(1, 1, _fail_an_assertion, timeout=60))
    return {"seconds_to_report": round(seconds, 3), "exit_code_of_a_failed_assert": failed.exit_code}


def _exists(segment: str) -> bool:
    try:
        _native.Segment.open(segment, 1, False)
    except OSError:
        return False
    return True


def killed_trainer() -> dict[str, Any]:
    with subprocess.Popen(
        [sys.executable, "-c", _TRAINER], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as started:
        try:
            assert started.stdout
            require(line := started.stdout.readline(), "the trainer ended before its first batch")
            # In a venv on Windows, the process that was started is only a launcher of the trainer.
            trainer, others, segment = json.loads(line)
            require(all(map(processes.is_running, others)) and _exists(segment), "its worker could not be watched")
            start = time.perf_counter()
            processes.kill(trainer)
        finally:
            started.kill()
    processes.eventually(lambda: not any(map(processes.is_running, others)))
    seconds = time.perf_counter() - start
    for pid in (left := list(filter(processes.is_running, others))):
        processes.kill(pid)
    require(not left, "a worker or its child outlived the trainer")
    require(processes.eventually(lambda: not _exists(segment)), "shared memory outlived the trainer")
    return {"seconds_until_all_had_ended": round(seconds, 3)}


def leaks() -> dict[str, Any]:
    def handles_after(iterators: int) -> int:
        for number in range(iterators):
            batches = iter(_loader(8, 2))
            for _ in range(9 if number % 2 else 2):  # Every other one is left early.
                next(batches, None)
            del batches
            processes.eventually(lambda: all(state != "draining" for _, state, _ in pools.pool().view()[0]))
        gc.collect()
        return _native.count_handles()

    before, after = handles_after(2), handles_after(_ITERATORS)
    hosts = [pid for pid, _, _ in pools.pool().view()[0]]
    require(processes.eventually(lambda: pools.pool().view()[2] == 0), "blocks are in use with no batch alive")
    # A few come and go with threads and locks. A leak would take at least one for every other iterator.
    require(after - before < _ITERATORS // 2, f"{_ITERATORS} iterators left {after - before} handles open")
    spawnloader.shutdown()
    require(not any(map(processes.is_running, hosts)), "a host outlived shutdown()")
    require(pools.pool().view()[1] == 0, "shared memory outlived shutdown()")
    return {"iterators": _ITERATORS, "handles_before": before, "handles_after": after}
