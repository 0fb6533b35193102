"""install(num_workers=...)."""

import multiprocessing
import os
import pickle
import warnings

import pytest
import torch
from torch.utils import data

import spawnloader
from calls import Calls, drawn, pid, same
from spawnloader import CompatibilityWarning, _native


def stock(function=pid, **options):
    return data.DataLoader(Calls(function, 6), None, collate_fn=same, **options)


class Numbers(data.IterableDataset):
    def __iter__(self):
        return iter(range(4))


@pytest.mark.parametrize("given", [0, 1000])
@pytest.mark.parametrize("kind", [data.DataLoader, spawnloader.DataLoader, spawnloader.StatefulDataLoader])
def test_it_replaces_the_scripts_number_without_a_warning_about_that(kind, given):
    spawnloader.install(num_workers=2)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*1000")
        loader = kind(Calls(pid, 6), None, collate_fn=same, num_workers=given)
    assert loader.num_workers == pickle.loads(pickle.dumps(loader)).num_workers == 2
    assert len(set(loader) - {os.getpid()}) == 2


def test_zero_sets_aside_the_arguments_that_need_workers():
    spawnloader.install(num_workers=0)
    options = {"persistent_workers": True, "prefetch_factor": 4, "timeout": 9, "multiprocessing_context": "spawn"}
    assert set(stock(num_workers=2, **options)) == {os.getpid()}


def test_auto_gives_the_results_of_batch_seeding():
    seeded = lambda: torch.Generator().manual_seed(1)
    expected = list(spawnloader.DataLoader(Calls(drawn, 6), None, collate_fn=same, seeding="batch", generator=seeded()))
    spawnloader.install(num_workers="auto")
    loader = stock(drawn, generator=seeded())
    assert (loader.num_workers, list(loader)) == (_native.usable_cores(), expected)
    assert os.getpid() not in set(stock())
    assert spawnloader.DataLoader([1]).seeding == "batch"


def test_a_stream_that_may_not_divide_itself_is_not_repeated():
    spawnloader.install(num_workers=2)
    with pytest.warns(CompatibilityWarning, match="gets one worker and not 2"):
        loader = data.DataLoader(Numbers(), None)
    assert loader.num_workers == 1
    assert data.DataLoader(Numbers(), num_workers=5).num_workers == 2
    spawnloader.install(num_workers="auto")
    assert [data.DataLoader(Numbers(), num_workers=given).num_workers for given in (0, 3)] == [1, 3]


def test_a_loader_that_would_get_stock_workers_keeps_its_number():
    own = type("Own", (data.DataLoader,), {"_get_iterator": lambda _: iter(())})
    context = type("Context", (multiprocessing.context.SpawnContext,), {})()
    spawnloader.install(num_workers=2)
    with pytest.warns(CompatibilityWarning, match="keeps its num_workers"):
        assert (own([1]).num_workers, stock(num_workers=1, multiprocessing_context=context).num_workers) == (0, 1)


def test_verify_still_compares_the_trainer_with_a_worker():
    spawnloader.install(num_workers=0)
    assert not spawnloader.DataLoader(Calls(pid)).verify()


@pytest.mark.parametrize("wrong", [-1, "all", 1.5, True])
def test_a_wrong_number_is_refused(wrong):
    with pytest.raises(ValueError, match='whole number or "auto"'):
        spawnloader.install(num_workers=wrong)


def test_uninstall_ends_it():
    spawnloader.install(num_workers=2)
    spawnloader.uninstall()
    assert stock().num_workers == spawnloader.DataLoader([1]).num_workers == 0
