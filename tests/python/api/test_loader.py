"""The public names, and the private ones that frameworks use."""

import concurrent.futures
import copy
import gc
import multiprocessing
import multiprocessing.context
import os
import pickle
import signal
import sys
import threading
import types

import pytest
import torch
from torch.utils import data
from torch.utils.data import dataloader

import spawnloader
from calls import Calls, pid, same
from spawnloader._core import pools
from spawnloader._trainer import acquire
from spawnloader._trainer.hosts import launch
from spawnloader._transfer.send import payload
from support import HAS_FORK, eventually, host_pids, host_states, in_worker, loader_of


def served_by_hosts(loader):
    return {int(each) for each in loader} <= host_pids()


def test_no_workers_means_this_process():
    assert list(loader_of(pid, 1, workers=0)) == [os.getpid()]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"max_shared_bytes": 0}, ValueError),
        ({"max_shared_bytes": "1G"}, TypeError),
        ({"reuse_workers": "no"}, TypeError),
        ({"native": "no"}, TypeError),
        ({"colour": 1}, TypeError),
    ],
    ids=str,
)
def test_our_own_arguments_are_checked_by_name(options, error):
    for make in (lambda: spawnloader.DataLoader(range(4), **options), lambda: spawnloader.install(**options)):
        with pytest.raises(error, match=next(iter(options))):
            make()


def test_install_serves_stock_loaders_and_uninstall_puts_everything_back():
    before = dict(vars(data.DataLoader)), dict(vars(dataloader._MultiProcessingDataLoaderIter))
    made_earlier = data.DataLoader(Calls(lambda _: os.getpid()), num_workers=2)
    spawnloader.install()
    spawnloader.install(max_shared_bytes=1000)
    assert served_by_hosts(made_earlier)
    assert iter(made_earlier).options.max_shared_bytes == 1000
    assert served_by_hosts(dataloader._MultiProcessingDataLoaderIter(made_earlier))  # As fastai does.
    spawnloader.uninstall()
    assert (vars(data.DataLoader), vars(dataloader._MultiProcessingDataLoaderIter)) == before


def test_uninstall_takes_back_the_pickling_of_a_scripts_definitions(monkeypatch):
    from multiprocessing import reduction, spawn

    main = types.ModuleType("__main__")  # It has no main guard.
    main.__spec__ = None
    monkeypatch.setitem(sys.modules, "__main__", main)
    spawnloader.install()
    spawn.get_preparation_data("child")
    assert "reducer_override" in vars(reduction.ForkingPickler)
    spawnloader.uninstall()
    assert "reducer_override" not in vars(reduction.ForkingPickler)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver", multiprocessing.get_context("spawn")], ids=str)
def test_every_standard_context_is_served_by_hosts(method):
    spawnloader.install()
    for make in (data.DataLoader, spawnloader.DataLoader):
        assert served_by_hosts(make(Calls(pid), num_workers=1, multiprocessing_context=method))


def test_a_custom_context_is_left_to_stock():
    class Threads(multiprocessing.context.BaseContext):  # As MONAI has.
        def Queue(self):  # noqa: N802
            raise NotImplementedError("stock asked me")

    spawnloader.install()
    with pytest.warns(spawnloader.CompatibilityWarning, match="DataLoader over range is left to stock") as caught:
        for make in (data.DataLoader, spawnloader.DataLoader):
            loader = make(range(4), num_workers=1, multiprocessing_context=Threads())
            with pytest.raises(NotImplementedError, match="stock asked me"):
                iter(loader)
            assert "multiprocessing_context is a Threads" in acquire.why_left_to_stock(loader)
    assert len(caught) == 1


def test_a_loader_with_its_own_iterator_is_left_to_stock():
    class Own(data.dataloader._BaseDataLoaderIter):
        def _next_data(self):
            return self._next_index()

    class Loader(data.DataLoader):
        def _get_iterator(self):
            return Own(self)

    spawnloader.install()
    loader = Loader(range(2), num_workers=1)
    with pytest.warns(spawnloader.CompatibilityWarning, match="because it has an iterator of its own, Own"):
        assert list(loader) == [[0], [1]]
    assert acquire.why_left_to_stock(loader) == "it has an iterator of its own, Own"
    assert acquire.why_left_to_stock(data.DataLoader(range(2), num_workers=1)) == ""


def test_a_loader_that_never_ends_its_iterator_works_as_ultralytics_does():
    class Forever:
        def __iter__(self):
            while True:
                yield from ([0, 1], [2, 3])

    class Infinite(data.DataLoader):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            object.__setattr__(self, "batch_sampler", Forever())
            self.iterator = super().__iter__()

    spawnloader.install()
    loader = Infinite(Calls(pid), 2, num_workers=2)
    first = loader.iterator
    assert isinstance(first, dataloader._MultiProcessingDataLoaderIter)
    assert [next(first)[0] for _ in range(4)] == [worker.pid for worker in first._workers] * 2
    assert all(worker.is_alive() for worker in first._workers)
    first._shutdown_workers()

    loader.iterator = loader._get_iterator()
    next(loader.iterator)
    for stale in first._workers:  # Their hosts now serve the new iterator.
        assert (stale.is_alive(), stale.exitcode) == (False, 0)
        stale.terminate()
        stale.join()
    assert len([next(loader.iterator) for _ in range(20)]) == 20


def test_close_ends_iterators_and_the_loader_can_be_used_again():
    with loader_of(int, 9, persistent_workers=True) as loader:
        batches = iter(loader)
        next(batches)
        loader.close()
        assert "serving" not in host_states()
        assert list(batches) == []
        assert list(loader) == list(range(9))
    assert "serving" not in host_states()


def test_a_loader_can_be_copied_and_pickled():
    loader = spawnloader.DataLoader(range(4), 4, num_workers=1, max_shared_bytes=5)
    list(loader)
    for twin in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert (twin.max_shared_bytes, next(iter(twin)).tolist()) == (5, [0, 1, 2, 3])


@pytest.mark.many_starts
def test_hosts_start_with_the_loader_and_stay_warm_across_epochs_and_loaders(light_hosts):
    loader = loader_of(pid)
    eventually(lambda: host_states() == ["idle", "idle"])
    assert set(loader) == set(loader) == set(loader_of(pid)) == host_pids()
    assert {program for _, _, program in pools.pool().view()[0]} == {
        str(launch.HOST_PROGRAM)
    } or not launch._python_library()


@pytest.mark.many_starts
def test_without_reuse_every_iterator_gets_new_hosts(light_hosts):
    loader = loader_of(pid, reuse_workers=False)
    assert len({*loader, *loader, *loader_of(pid)}) == 6


@pytest.mark.many_starts
def test_without_the_host_executable_the_interpreter_serves(light_hosts, monkeypatch, tmp_path):
    monkeypatch.setattr(launch, "HOST_PROGRAM", tmp_path / "missing")
    assert set(loader_of(pid)) == host_pids()
    assert all("python" in os.path.basename(program) for _, _, program in pools.pool().view()[0])


@pytest.mark.many_starts
def test_several_iterators_and_threads_at_once(light_hosts):
    loader, results = loader_of(same, 30, 1), []
    threads = [threading.Thread(target=lambda: results.append(list(zip(loader, loader)))) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [list(zip(range(30), range(30)))] * 2


def test_a_pool_inside_a_dataset():
    def squares():
        with multiprocessing.Pool(1) as pool:
            return pool.map(abs, [-1, -2])

    assert in_worker(squares) == [1, 2]


@pytest.mark.many_starts
def test_a_loader_inside_a_dataset():
    assert in_worker(lambda: list(loader_of(lambda index: index * index, 3, 1))) == [0, 1, 4]


if HAS_FORK:

    def test_a_trainer_that_forks():
        batches = iter(spawnloader.DataLoader(Calls(lambda i: torch.full((20_000,), i), 60), num_workers=1))
        held = next(batches)
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.read(reading, 1)
                with pytest.raises(RuntimeError, match="forked"):
                    next(batches)
                del batches
                os._exit(int(held.any() or list(loader_of(same, 2, 1)) != [0, 1]))
            finally:
                os._exit(2)
        del held  # The child still reads it.
        assert [batch[0, 0] for batch in batches] == list(range(1, 60))
        os.write(writing, b".")
        assert os.waitpid(child, 0)[1] == 0
        os.close(reading)
        os.close(writing)


@pytest.mark.skipif(not HAS_FORK, reason="Windows has no fork")
def test_a_child_that_is_forked_while_a_worker_is_answered_gets_its_own_workers():
    with concurrent.futures.ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(payload.lock.acquire).result()
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                os._exit(list(loader_of(int, 3, 1)) != [0, 1, 2])
            finally:
                os._exit(2)
        other_thread.submit(payload.lock.release).result()
    assert os.waitpid(child, 0)[1] == 0


def test_a_dropped_iterator_frees_its_workers_without_the_collector():
    gc.disable()
    try:
        batches = iter(loader_of(int, 100))
        next(batches)
        del batches
        assert "serving" not in host_states()
    finally:
        gc.enable()


def test_install_gives_a_loader_without_workers_its_native_pipeline():
    dataset = data.TensorDataset(torch.arange(6))
    spawnloader.install()
    batches = iter(data.DataLoader(dataset, 3))
    assert type(batches._dataset_fetcher.inner).__name__ == "RecognisingFetcher"
    assert [batch.tolist() for [batch] in batches] == [[0, 1, 2], [3, 4, 5]]
