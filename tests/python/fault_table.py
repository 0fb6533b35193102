"""Each fault at each stage gives the right error and leaves nothing behind. It runs on light hosts, and with torch."""

import contextlib
import gc
import itertools
import os
import signal
import sys
import threading

import psutil
import pytest

import spawnloader
from faults import Faulty
from spawnloader import WorkerDied, _native
from spawnloader._core import pools
from spawnloader._trainer.group import timeout
from spawnloader._trainer.hosts import preload
from support import eventually, host_pids, open_handles

WINDOWS = sys.platform == "win32"
KILL = signal.SIGTERM if WINDOWS else signal.SIGKILL
ENDINGS = {
    "crash": (0xC0000005 if WINDOWS else -signal.SIGSEGV, "access violation"),
    "os._exit": (3, "code 3"),
    "sys.exit": (4, "code 4"),
    "kill": (KILL if WINDOWS else -KILL, "killed"),
}
DOING = {
    "start-up": "starting",
    "loading": "loading the dataset",
    "init": "running worker_init_fn",
    "sample": r"fetching sample 9, in the batch with indices \[8, 9\]",
    "lease": "fetching sample 9",
    "collation": "collating",
    "serializing": "sending its batch",
    "message": "sending its batch",
}
# No Python code runs in the middle of a message, so only the end of the process can strike there.
TABLE = [
    # Python itself handles these two faults, in the same way on both systems.
    pytest.param(stage, fault, marks=[pytest.mark.many_starts] * (fault in ("sys.exit", "exception")))
    for stage, fault in itertools.product(DOING, [*ENDINGS, "exception", "sleep"])
    if stage != "message" or fault in ("crash", "os._exit")
]


@pytest.fixture(scope="module", autouse=True)
def nothing_idle():
    """The other tests' idle segments would otherwise time out between two counts."""
    # The first check makes torch start a thread, and the first with a worker_init_fn makes OpenCV start some.
    list(spawnloader.DataLoader(Faulty("", "", ""), num_workers=1, worker_init_fn=int))
    gc.collect()
    spawnloader.shutdown()


def resources():
    gc.collect()
    return {"segments": _native.shared_memory_usage()[1], "handles": open_handles()}


def kill_when_asleep(folder):
    eventually(lambda: any(folder.glob("*.pid")))
    os.kill(int(next(folder.glob("*.pid")).stem), KILL)


@pytest.mark.parametrize(("stage", "fault"), TABLE)
def test_fault_table(stage, fault, tmp_path, monkeypatch):
    pools.pool()
    before = resources()
    if stage == "start-up":
        guess = preload.for_objects
        monkeypatch.setattr(preload, "for_objects", lambda *objects: [*guess(*objects), "faults"])
        monkeypatch.setenv("FAULT_AT_START", f"{fault},{tmp_path}")
    dataset = Faulty(stage, fault, tmp_path)
    options = {"collate_fn": dataset.collate, "worker_init_fn": dataset.initialise, "timeout": 0.3 * (fault == "sleep")}
    loader = spawnloader.DataLoader(dataset, 2, num_workers=1, **options)
    batches, held = iter(loader), []
    if fault == "sleep":
        monkeypatch.setattr(timeout, "START_SECONDS", 0.3)
    killer = threading.Thread(target=kill_when_asleep, args=(tmp_path,)) if fault == "kill" else threading.Thread()
    killer.start()

    # An import ahead of need is only a guess, and the trainer reads a dataset that a worker cannot load.
    is_overcome = fault == "exception" and stage in ("start-up", "loading")
    with pytest.raises(StopIteration if is_overcome else (RuntimeError, ArithmeticError)) as caught:
        while True:
            # The timeout is short, so it may also pass before the worker has fallen asleep.
            early = fault == "sleep" and not any(tmp_path.glob("*.pid"))
            with contextlib.suppress(*[RuntimeError] * early):
                held.append(next(batches))
    killer.join()
    error = caught.value
    if is_overcome:
        assert (len(held), "as planned" in loader._spawnloader.fallback) == (6, stage == "loading")
    elif fault in ENDINGS:
        assert isinstance(error, WorkerDied)
        assert (error.worker_id, error.exit_code) == (0, ENDINGS[fault][0])
        assert error.indices == ([] if stage in ("start-up", "loading", "init") else [8, 9])
        caught.match(f"pid.s. {error.pid}.*{ENDINGS[fault][1]}.*{DOING[stage]}")
        if fault in ("crash", "sys.exit"):
            caught.match("in suffer")
        with pytest.raises(WorkerDied):
            next(batches)
    elif fault == "sleep":
        caught.match(f"(?s)timed out.*worker 0.*{DOING[stage]}")
        batches._workers[0].terminate()
    else:
        assert type(error) is ArithmeticError

    pids = host_pids()
    loader.close()
    spawnloader.shutdown()
    for number, (indices, array) in enumerate(held):
        assert indices == [2 * number, 2 * number + 1]
        assert array is None or (array == 0 if 9 in indices else (array == 2 * number).all())
    assert host_pids() == set()
    assert not any(map(psutil.pid_exists, pids - {0}))
    held = array = batches = loader = error = caught = killer = None
    spawnloader.shutdown()
    with contextlib.suppress(AssertionError):
        eventually(lambda: resources() == before, 10)
    assert resources() == before
