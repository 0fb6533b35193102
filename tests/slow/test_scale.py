"""Sizes past 32 bits, counts past 64, and a machine that is short of everything."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import spawnloader
from calls import pid
from spawnloader import _native
from support import WINDOWS, in_worker, loader_of, open_handles

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(autouse=True)
def _frees_its_memory():
    yield
    spawnloader.shutdown()


def test_100_workers(light_hosts):
    assert len(set(loader_of(pid, 300, 100))) == 100


def test_a_batch_over_4_gb():
    size = (1 << 30) + 64
    sample = lambda index: torch.tensor(index + 1, dtype=torch.uint8).expand(size)
    [batch] = loader_of(sample, 4, 1, batch_size=4, collate_fn=None)
    assert batch.nbytes > 1 << 32
    assert batch[:, [0, size // 2, -1]].tolist() == [[row] * 3 for row in (1, 2, 3, 4)]


def test_a_dataset_with_a_5_gb_array():
    array = np.zeros(5 << 30, np.uint8)
    array[[0, 1 << 32, -1]] = 1, 2, 3
    assert in_worker(lambda: array[[0, 1 << 32, -1]].tolist()) == [1, 2, 3]


def test_100_000_kept_labels_hold_no_shared_memory_or_handles():
    loader = loader_of(lambda index: (torch.ones(5000), torch.tensor(index)), 100_000)
    labels, handles = [], []
    for _, label in loader:
        labels.append(label)
        if len(labels) in (1000, 99_000):
            handles.append(open_handles().total())
    assert torch.equal(torch.stack(labels), torch.arange(100_000))
    assert _native.shared_memory_usage()[2] < 20 << 20
    assert handles[1] <= handles[0]


@pytest.mark.skipif(WINDOWS, reason="Windows has no /dev/shm")
def test_a_small_dev_shm_does_no_harm():
    loader = "spawnloader.DataLoader([torch.ones(1 << 24)] * 8, 2, num_workers=1)"
    code = f"import torch, spawnloader; print(len(list({loader})))"
    shell = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", shell, "sh", sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True).strip() == "4"
