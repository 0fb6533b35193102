"""The fault table and random kills, with hosts that have imported torch as users' hosts have."""

import functools
import random
import threading

import pytest
import torch

import spawnloader
from fault_table import nothing_idle, test_fault_table  # noqa: F401
from spawnloader._trainer.hosts import preload
from support import in_worker, loader_of

pytestmark = [pytest.mark.usefixtures("own_pool"), pytest.mark.timeout(1800)]


@pytest.fixture(autouse=True)
def _hosts_import_torch(monkeypatch):
    """The table's dataset needs no torch, so its hosts would not import it."""
    monkeypatch.setattr(preload, "for_objects", lambda *_: ["torch"])


def test_these_hosts_have_torch():
    # A function of this module would bring torch along by itself.
    assert in_worker(functools.partial(eval, "'torch' in __import__('sys').modules"))


@pytest.mark.filterwarnings("ignore:spawnloader. restart")
@pytest.mark.parametrize("in_order", [True, False])
def test_kills_at_random_moments_give_no_wrong_or_missing_batch(in_order):
    chance, length = random.Random(5), 40
    options = {"batch_size": 4, "collate_fn": None, "in_order": in_order, "max_restarts": 1}
    for _ in range(6):
        loader = loader_of(lambda index: (torch.full((200_000,), index), index), 4 * length, **options)
        batches = iter(loader)
        kept = [next(batches) for _ in range(4)]
        victim = chance.choice(batches._workers)
        assert victim.pid  # It waits until that worker has a host.
        killer = threading.Timer(chance.uniform(0, 0.03), victim.kill)
        killer.start()
        kept += [next(batches) for _ in range(length // 2)]
        killer.join()
        victim.join(0.2)
        kept += batches
        assert loader.stats()["restarts"] == 1
        indices = torch.cat([indices for _, indices in kept]).tolist()
        assert (indices if in_order else sorted(indices)) == list(range(4 * length))
        assert all(torch.equal(values, indices[:, None].expand_as(values)) for values, indices in kept)
    del kept, batches
    spawnloader.shutdown()
