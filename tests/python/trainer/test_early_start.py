"""Hosts that are started before a loader is iterated are limited, and stop when the loader is dropped."""

import gc
import os
import pickle

import pytest
import torch

import spawnloader
from spawnloader import _native
from spawnloader._core import pools
from spawnloader._core.options import Options
from spawnloader._cuda import gpu
from spawnloader._trainer import acquire
from spawnloader._trainer.hosts import launch
from support import BUILT, WINDOWS, eventually, host_states, loader_of, write

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
CORES = os.cpu_count() if WINDOWS else len(os.sched_getaffinity(0))


@pytest.fixture
def stub_hosts(light_hosts, monkeypatch):
    """Replaces Python hosts by a tiny program that never finishes starting, so that starts can be counted."""
    command = [os.fsencode(BUILT / ("spawnloader_fake_host" + ".exe" * WINDOWS)), b"hang"]
    environment = [os.fsencode(f"{name}={value}") for name, value in os.environ.items()]
    monkeypatch.setattr(
        launch,
        "requirements",
        lambda *_, **__: _native.HostRequirements([command], environment, "stub", "", True, False, 0),
    )


def starts():
    both = pools.pool(), pools.pool(uploads=True)
    return sum(state != "leaving" for pool in both for _, state, _ in pool.view()[0])


@pytest.mark.parametrize("installed", [False, True])
def test_constructing_starts_at_most_one_host_for_each_core_and_dropping_stops_them(stub_hosts, installed):
    if installed:
        spawnloader.install()
    loader = (torch.utils.data if installed else spawnloader).DataLoader(range(4), num_workers=1000)
    assert 1 <= starts() <= CORES
    del loader
    gc.collect()
    assert starts() == 0
    eventually(lambda: host_states() == [])


def test_limit_is_shared_by_all_loaders_and_both_pools(stub_hosts, monkeypatch):
    monkeypatch.setattr(gpu, "require", lambda: None)
    loaders = [spawnloader.DataLoader(range(4), num_workers=1000) for _ in range(3)]
    acquire.warm_up(loaders[0], Options(device="cuda"))
    assert 1 <= starts() <= CORES


def test_dropping_a_loader_keeps_the_hosts_that_another_needs(stub_hosts):
    loaders = [spawnloader.DataLoader(range(4), num_workers=count) for count in (1, 1000)]
    loaders.pop()
    gc.collect()
    assert starts() == 1


def test_loader_with_prestarted_hosts_still_pickles(stub_hosts):
    assert pickle.loads(pickle.dumps(spawnloader.DataLoader(range(4), num_workers=1))).num_workers == 1


def test_iterating_starts_no_more_hosts_at_once_than_there_are_cores(stub_hosts):
    iterator = iter(loader_of(abs, workers=CORES + 3))
    assert starts() == CORES
    iterator.close()


def test_hosts_with_a_gpu_build_of_torch_are_budgeted_at_their_real_size(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(_native, "HostRequirements", lambda *arguments: made.append(arguments[-1]))
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "__init__.py"))
    launch.requirements(True, preload=["torch"])
    write(tmp_path / "lib/torch_cuda.dll", "")
    launch.requirements(True, preload=["torch"])
    launch.requirements(True)
    assert made == [0, 2 << 30, 0]
