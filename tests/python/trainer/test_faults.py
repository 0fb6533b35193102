"""Deaths, interruptions and a lack of memory, on light hosts."""

import _thread
import ctypes
import gc
import itertools
import os
import sys
import threading
import time

import psutil
import pytest

import spawnloader
from calls import Calls, pid
from fault_table import KILL, nothing_idle, test_fault_table  # noqa: F401
from spawnloader import WorkerDied, _native
from spawnloader._trainer.group.worker_group import WorkerGroup
from support import BUILT, eventually, host_pids, host_states, loader_of, run_python

pytestmark = pytest.mark.usefixtures("light_hosts")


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


def test_a_worker_exits_although_a_library_would_never_finish_unloading():
    library = str(next(BUILT.glob("stuck_at_exit.[sd][ol]*")))
    with pytest.raises(WorkerDied, match="code 3"):
        list(loader_of(lambda _: ctypes.CDLL(library) and os._exit(3), 1, 1, timeout=60))


@pytest.mark.many_starts
def test_what_a_c_library_prints_before_it_exits_is_not_lost():
    sample = "lambda _: (c := ctypes.CDLL('ucrtbase' if os.name == 'nt' else None)).puts(b'last words') + c.exit(3)"
    script = f"import ctypes, os, support; list(support.loader_of({sample}, 1, 1))"
    output, errors = run_python("-c", script, code=1)
    assert "last words" in output
    assert "code 3" in errors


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


def test_an_interrupt_at_each_call_inside_next_loses_nothing_silently():
    def interrupt(_frame, event, _argument):
        if event in ("call", "c_return") and not next(countdown):
            raise KeyboardInterrupt

    with loader_of(int, 8, persistent_workers=True) as loader:
        for call in itertools.count():
            batches, countdown = iter(loader), itertools.count(-call)
            seen = [next(batches)]
            try:
                sys.setprofile(interrupt)
                seen += [batches.__next__()]
                sys.setprofile(None)
                break
            except KeyboardInterrupt:
                pass
            try:
                assert [*seen, *batches] == list(range(8))
            except RuntimeError as error:
                assert "iterate the loader again" in str(error)
    assert call > 10


@pytest.mark.parametrize("step", ["__init__", "close"])
def test_an_interrupt_inside_a_finalizer_is_not_dropped(step, monkeypatch):
    class Struck:
        def __del__(self):
            raise KeyboardInterrupt

    def and_finalize(*arguments):
        monkeypatch.undo()
        original(*arguments)
        Struck()

    loader, original, hook = loader_of(int, 4, 1), getattr(WorkerGroup, step), sys.unraisablehook
    monkeypatch.setattr(WorkerGroup, step, and_finalize)
    with pytest.raises(KeyboardInterrupt):
        list(loader)
    assert list(loader) == [0, 1, 2, 3] and sys.unraisablehook is hook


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

    def is_collected():
        # A collection does nothing while another thread is in one, as the thread that answers workers may be.
        collector = threading.Thread(target=gc.collect)
        collector.start()
        collector.join()
        return host_states() == ["idle", "idle"]

    eventually(is_collected)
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
