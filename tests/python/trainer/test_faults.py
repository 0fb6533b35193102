"""Each fault at each stage gives the right error and leaves nothing behind."""

import _thread
import contextlib
import gc
import itertools
import os
import signal
import sys
import threading
import time

import psutil
import pytest

import spawnloader
from calls import Calls, pid
from faults import Faulty
from spawnloader import WorkerDied, _native
from spawnloader._core import pools
from spawnloader._trainer import launch, timeout
from support import eventually, host_pids, host_states, loader_of, open_handles

pytestmark = pytest.mark.usefixtures("light_hosts")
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
    (stage, fault)
    for stage, fault in itertools.product(DOING, [*ENDINGS, "exception", "sleep"])
    if stage != "message" or fault in ("crash", "os._exit")
]


@pytest.fixture(scope="module", autouse=True)
def _nothing_idle():
    """The other tests' idle segments would otherwise time out between two counts."""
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
        monkeypatch.setattr(launch, "PRELOAD", ("faults",))
        monkeypatch.setenv("FAULT_AT_START", f"{fault},{tmp_path}")
    dataset = Faulty(stage, fault, tmp_path)
    options = {"collate_fn": dataset.collate, "worker_init_fn": dataset.initialise, "timeout": 0.3 * (fault == "sleep")}
    loader = spawnloader.DataLoader(dataset, 2, num_workers=1, **options)
    batches, held = iter(loader), []
    if fault == "sleep":
        monkeypatch.setattr(timeout, "START_SECONDS", 0.3)
    killer = threading.Thread(target=kill_when_asleep, args=(tmp_path,)) if fault == "kill" else threading.Thread()
    killer.start()

    with pytest.raises((RuntimeError, ArithmeticError)) as caught:
        while True:
            # The timeout is short, so it may also pass before the worker has fallen asleep.
            early = fault == "sleep" and not any(tmp_path.glob("*.pid"))
            with contextlib.suppress(*[RuntimeError] * early):
                held.append(next(batches))
    killer.join()
    error = caught.value
    if fault in ENDINGS:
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
    elif stage == "start-up":
        assert isinstance(error, WorkerDied)
        caught.match("ArithmeticError: as planned")
    else:
        assert type(error) is ArithmeticError

    pids = host_pids()
    loader.close()
    spawnloader.shutdown()
    for number, (indices, array) in enumerate(held):
        assert indices == [2 * number, 2 * number + 1]
        assert array is None or (array == 2 * number).all()
    assert host_pids() == set()
    assert not any(map(psutil.pid_exists, pids - {0}))
    held = array = batches = loader = error = caught = killer = None
    spawnloader.shutdown()
    with contextlib.suppress(AssertionError):
        eventually(lambda: resources() == before, 10)
    assert resources() == before


def test_a_warm_host_that_died_while_idle_is_replaced_without_a_word(capfd):
    loader = loader_of(pid)
    for wait in (True, False):
        victims = set(loader)
        for victim in victims:
            os.kill(victim, KILL)
        if wait:
            eventually(lambda: not victims & host_pids())
        assert len(set(loader) - victims) == 2
    assert capfd.readouterr() == ("", "")


def test_a_persistent_worker_that_died_between_epochs_is_reported_and_then_replaced():
    with loader_of(pid, persistent_workers=True) as loader:
        batches = iter(loader)
        victim = next(batches)
        os.kill(victim, KILL)
        eventually(lambda: not batches._workers[0].is_alive())
        with pytest.raises(WorkerDied):
            next(batches)
        assert len(set(loader) - {victim}) == 2


def test_a_stack_overflow_is_named():
    with pytest.raises(WorkerDied, match="stack overflow"):
        list(loader_of(lambda _: overflow(), 1, 1))


def overflow():
    sys.setrecursionlimit(10**8)
    nested = []
    for _ in range(3_000_000):
        nested = [nested]
    return repr(nested)


@pytest.mark.parametrize("persistent", [False, True])
def test_an_interrupt_at_any_point_loses_nothing_silently(persistent):
    loader = loader_of(int, 300, persistent_workers=persistent)
    list(loader)
    interrupted = 0
    for delay in range(40):
        seen, batches = [], None
        try:
            threading.Timer(delay / 2000, _thread.interrupt_main).start()
            batches = iter(loader)
            seen.extend(batches)
            eventually(lambda: False, 10)
        except KeyboardInterrupt:
            interrupted += 1
        try:
            seen.extend(batches or range(300))
        except RuntimeError as error:
            assert "iterate the loader again" in str(error)
        else:
            assert seen == list(range(300))
        batches = None
    assert interrupted == 40
    assert list(loader) == list(range(300))
    loader.close()


def test_an_abandoned_worker_finishes_its_sample_and_no_more(tmp_path):
    def sample(index):
        (tmp_path / f"{index}.began").touch()
        if index == 2:
            while not (tmp_path / "go").exists():
                time.sleep(0.005)
        (tmp_path / f"{index}.ended").touch()

    batches = iter(loader_of(sample, 8, 1, batch_size=2))
    next(batches)
    eventually((tmp_path / "2.began").exists)
    del batches
    assert host_states() == ["draining"]
    (tmp_path / "go").touch()
    eventually(lambda: host_states() == ["idle"])
    assert (tmp_path / "2.ended").exists()
    assert not (tmp_path / "3.began").exists()


def test_an_abandoned_worker_that_is_stuck_is_killed():
    batches = iter(loader_of(lambda index: time.sleep(3600 * index) or os.getpid(), 2, 1))
    stuck = next(batches)
    eventually(lambda: batches.group.activity(0).stage == _native.SAMPLE)
    batches = None
    eventually(lambda: not psutil.pid_exists(stuck))


def test_an_iterator_in_a_cycle_is_collected_on_another_thread(capfd):
    cycle = [iter(loader_of(int, 100))]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    collector = threading.Thread(target=gc.collect)
    collector.start()
    collector.join()
    eventually(lambda: host_states() == ["idle", "idle"])
    assert capfd.readouterr() == ("", "")


def test_a_slow_start_is_not_a_timeout():
    class SlowToLoad(Calls):
        def __setstate__(self, state):
            time.sleep(2.5)
            vars(self).update(state)

    assert list(spawnloader.DataLoader(SlowToLoad(int, 1), None, num_workers=1, collate_fn=int, timeout=2)) == [0]


def big(index):
    import numpy

    return numpy.full(300_000, index)


@pytest.mark.many_starts
def test_one_refusal_of_memory_anywhere_in_the_trainer_is_survived():
    import numpy

    table = numpy.arange(1_000_000)
    for skip in range(6):
        _native.inject_memory_failures(skip, 1)
        try:
            batches = loader_of(lambda index: big(table[index]), 4, 1)
            assert [batch.max() for batch in batches] == [0, 1, 2, 3]
        finally:
            _native.inject_memory_failures(0, 0)
        del batches
        spawnloader.shutdown()


@pytest.mark.parametrize("skip", range(4))
def test_with_no_memory_the_error_gives_sizes_and_what_to_change(skip):
    import numpy

    table = numpy.arange(1_000_000)
    _native.inject_memory_failures(skip, 10**6)
    try:
        with pytest.raises(
            (MemoryError, WorkerDied), match=r"(?s)\d+ bytes.*commit charge.*commit limit.*(Lower|Keep)"
        ):
            list(loader_of(lambda index: big(table[index]), 4, 1))
    finally:
        _native.inject_memory_failures(0, 0)
    assert len(list(loader_of(big, 2, 1))) == 2


def test_a_worker_that_cannot_map_its_lease_says_so_and_goes_on():
    def sample(index):
        _native.inject_memory_failures(0, int(index == 0))
        return big(index)

    batches = iter(loader_of(sample, 2, 1))
    with pytest.raises(MemoryError, match="out of memory in a worker"):
        next(batches)
    assert next(batches).max() == 1
