"""seeding="batch"."""

import random
import time

import pytest
import torch
from torch.utils import data

import spawnloader
from resumable import DrawsAsItGoes, Noisy, Stateless, seed_everything
from support import assert_same, loader_of, run_python

ORDERS = {
    "shuffled": lambda: {"shuffle": True},
    "by a generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(3)},
    "with replacement": lambda: {"sampler": data.RandomSampler(range(23), True, 400, torch.Generator().manual_seed(3))},
    "by a sampler that draws as it goes": lambda: {"sampler": DrawsAsItGoes()},
}


def run(workers, make=spawnloader.DataLoader, **options):
    """Four epochs, of which one is left early, while the trainer draws numbers too."""
    seed_everything(1)
    loader = make(Noisy(), 3, num_workers=workers, **options)
    seen = []
    for epoch in range(4):
        for step, batch in enumerate(loader):
            seen.append((batch, torch.rand(1), random.random()))
            if (epoch, step) == (1, 2):
                break
    return seen


@pytest.mark.parametrize("order", ORDERS)
def test_the_bytes_do_not_depend_on_the_workers(order):
    expected = run(0, seeding="batch", **ORDERS[order]())
    draws = torch.cat([batch[:, 1:] for batch, *_ in expected]).flatten().tolist()
    assert len(set(draws)) > 0.99 * len(draws)
    for workers, options in [(1, {}), (3, {"persistent_workers": True, "prefetch_factor": 5})]:
        assert_same(run(workers, seeding="batch", **options, **ORDERS[order]()), expected)


@pytest.mark.parametrize("order", ["shuffled", "by a generator"])
def test_the_indices_are_stocks(order):
    stock = data.DataLoader(range(23), 3, **ORDERS[order]())
    ours = spawnloader.DataLoader(range(23), 3, num_workers=2, seeding="batch", **ORDERS[order]())
    for epoch in range(3):
        torch.manual_seed(epoch)
        expected = list(stock)
        torch.manual_seed(epoch)
        assert_same(list(ours), expected)


def test_out_of_order_gives_the_same_batches():
    def batches(**options):
        torch.manual_seed(0)
        return sorted(batch.tolist() for batch in spawnloader.DataLoader(Noisy(), 3, seeding="batch", **options))

    assert batches(num_workers=3, in_order=False) == batches()


def test_install_passes_it_on_also_without_workers():
    expected = run(0, seeding="batch")
    spawnloader.install(seeding="batch")
    for workers in (0, 2):
        assert_same(run(workers, data.DataLoader), expected)


def test_an_iterable_dataset_gets_new_numbers_in_each_batch_and_epoch():
    def epochs(workers):
        torch.manual_seed(0)
        loader = spawnloader.DataLoader(
            Stateless(), 2, num_workers=workers, seeding="batch", persistent_workers=workers > 0
        )
        return torch.cat([*loader, *loader]).tolist()

    assert epochs(1) == epochs(0)
    assert len({value % 1 for value in epochs(2)}) == 38


def test_free_workers_go_on_while_one_sample_is_slow(tmp_path):
    def sample(index):
        (tmp_path / str(index)).touch()
        while index == 0 and not (tmp_path / "20").exists():  # Round robin would never get that far.
            time.sleep(0.005)
        return index

    assert list(loader_of(sample, 40, seeding="batch", timeout=60)) == list(range(40))


def test_numpys_generator_is_seeded_although_nothing_has_imported_it_yet():
    script = """
import sys, numpy as np, torch, spawnloader
assert "numpy.random" not in sys.modules or np.__version__ < "2"
for workers in (0, 0, 1):
    torch.manual_seed(0)
    draw = lambda _: np.random.randint(10**9)
    print(list(spawnloader.DataLoader(range(3), collate_fn=draw, seeding="batch", num_workers=workers)))
"""
    first, second, in_a_worker = run_python("-c", script)[0].splitlines()
    assert first == second == in_a_worker
