"""How many hosts start, and when: num_workers="auto", the check of memory, and starts ahead of need."""

import copy
import multiprocessing
import os
import random
import sys
import time

import pytest
import torch

from calls import Calls, drawn, pid, same
from spawnloader import DataLoader, PerformanceWarning, _native
from spawnloader._core.pickling import Call
from spawnloader._trainer.hosts import scaling
from support import eventually, host_states, loader_of

pytestmark = pytest.mark.usefixtures("light_hosts")


def slow(index):
    time.sleep(0.02)
    return index, random.random(), os.getpid()


def test_auto_adds_workers_while_the_trainer_waits_and_results_do_not_depend_on_it(monkeypatch):
    monkeypatch.setattr(_native, "usable_cores", lambda: 3)
    make = lambda function, **options: DataLoader(
        Calls(function, 10_000), None, collate_fn=same, generator=torch.Generator().manual_seed(1), **options
    )
    loader, pids = make(slow, num_workers="auto"), set()
    assert (loader.num_workers + 0, loader.seeding, copy.copy(loader).num_workers) == (3, "batch", 3)
    for (*ours, process), alone in zip(loader, make(drawn, seeding="batch")):
        assert tuple(ours) == alone
        pids.add(process)
        if len(pids) == 3:
            break
    assert len(pids) == 3


def test_auto_lets_idle_workers_go(monkeypatch):
    monkeypatch.setattr(_native, "usable_cores", lambda: 2)
    monkeypatch.setattr(scaling, "_SHRINK_SECONDS", 0.3)
    batches, seen = iter(DataLoader(Calls(slow, 10_000), None, num_workers="auto", collate_fn=same)), []
    eventually(lambda: seen.append(next(batches)) or len({each[2] for each in seen}) == 2)
    eventually(lambda: time.sleep(0.1) or seen.append(next(batches)) or host_states() == ["serving"])
    assert [each[0] for each in seen] == list(range(len(seen)))


def test_auto_gives_a_stream_one_worker_and_another_word_is_refused():
    stream = type("Stream", (torch.utils.data.IterableDataset,), {"__iter__": lambda _: iter(())})()
    assert DataLoader(stream, num_workers="auto").num_workers == 1
    with pytest.raises(ValueError, match='"auto"'):
        DataLoader([0], num_workers="all")


def test_workers_that_cannot_fit_are_refused_with_the_number_that_would(monkeypatch):
    for name in ("memory_headroom", "memory_limit_headroom"):
        monkeypatch.setattr(_native, name, lambda: 200 << 20)
    with pytest.raises(MemoryError, match=r"num_workers=70 needs \d+ MB.* 200 MB .*num_workers=\d+ would fit"):
        iter(loader_of(pid, workers=70))
    assert len(host_states()) < 70


def test_memory_that_can_grow_gives_a_warning_and_all_workers(monkeypatch):
    monkeypatch.setattr(_native, "memory_headroom", lambda: 1 << 20)
    workers = 2 * _native.usable_cores() + 2
    with pytest.warns(PerformanceWarning, match="would fit"):
        assert len(set(loader_of(pid, workers, workers))) == workers


def pause_after_the_last_note():
    """In a host. The trainer then reads that note while the host still counts as starting."""
    session = sys.modules["spawnloader._worker.session"].WorkerSession
    initialise = session._initialise
    session._initialise = lambda *arguments: time.sleep(0.3) or initialise(*arguments)


def test_workers_may_wait_for_each_other_although_they_start_in_turn():
    workers = _native.usable_cores() + 2
    barrier = multiprocessing.Barrier(workers)
    loader = loader_of(pid, workers, workers, worker_init_fn=lambda _: barrier.wait(120))
    loader.dataset.pause = Call(pause_after_the_last_note)
    assert len(set(loader)) == workers
