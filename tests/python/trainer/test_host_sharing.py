"""Iterators share hosts, so that there are no more of them than workers that have work to do."""

import os
import sys
import types

import pytest

from calls import pid
from spawnloader._compat import lightning_internals
from spawnloader._trainer.iterator import Iterator
from support import eventually, host_pids, host_states, loader_of, write

pytestmark = pytest.mark.usefixtures("light_hosts")


def has_answered(iterator):
    for worker in range(iterator._num_workers):
        iterator.group.activity(worker)  # It takes in that worker's results.
    return iterator.group.handle.oldest_unanswered() == 2**64 - 1


def test_an_iterator_that_replaces_an_unread_one_takes_its_hosts():
    loader = loader_of(pid, 20)
    batches = iter(loader)
    first = {worker.pid for worker in batches._workers}
    for _ in range(3):
        batches = iter(loader)
        assert set(batches) == host_pids() == first


@pytest.mark.parametrize("options", [{}, {"seeding": "batch"}])
def test_an_iterator_with_nothing_left_to_fetch_gives_up_its_hosts_and_still_ends_well(options):
    train, validation = loader_of(int, 6, **options), loader_of(pid)
    batches = iter(train)
    seen = [next(batches) for _ in range(5)]
    eventually(lambda: has_answered(batches))
    assert set(validation) == host_pids() and len(host_pids()) == 2
    assert all(worker.is_alive() for worker in batches._workers)
    assert [*seen, *batches] == list(range(6))


def test_a_sampler_that_goes_on_after_its_end_keeps_its_workers():
    class Pausing:
        steps = iter([0, 1, None, 2, 3])

        def __iter__(self):
            return self

        def __next__(self):
            if (step := next(self.steps)) is None:
                raise StopIteration
            return step

    loader = loader_of(int, workers=1, sampler=Pausing(), prefetch_factor=3)
    batches = iter(loader)
    eventually(lambda: has_answered(batches))
    list(loader_of(int, workers=1))
    assert list(batches) == [0, 1, 2, 3]


def test_iterators_that_are_read_together_each_get_hosts():
    pairs = list(zip(loader_of(pid, 20), loader_of(pid, 20)))
    assert len({each for pair in pairs for each in pair}) == 4


def test_an_iterator_that_is_not_read_yet_still_fetches_ahead(tmp_path):
    busy = iter(loader_of(pid, 20, 1))
    waiting = iter(loader_of(os.mkdir, workers=1, sampler=[str(tmp_path / name) for name in "01"]))
    eventually((tmp_path / "1").exists)
    del busy, waiting


def test_beside_persistent_workers_another_loaders_hosts_are_ready_before_it_is_read():
    with loader_of(pid, 20, 1, persistent_workers=True) as train:
        validation = loader_of(pid, 4, 1)
        assert len(host_pids()) == 1
        next(iter(train))
        eventually(lambda: sorted(host_states()) == ["idle", "serving"])
        ready = host_pids()
        for _ in range(2):
            assert {*validation, *train} == ready == host_pids()


def test_lightning_lets_go_of_an_iterator_once_it_has_the_batches_that_it_wants(monkeypatch):
    """The shape of Lightning's fetcher. The slow tests run the real one."""

    class Fetcher:
        def __next__(self):
            self.fetched += 1
            self.done = self.fetched == 2
            return next(self._combined_loader._iterator.iterators[0])

    monkeypatch.setitem(sys.modules, "fetchers", types.SimpleNamespace(_DataFetcher=Fetcher))
    lightning_internals._patch_next("fetchers", Iterator)
    loader, fetcher = loader_of(int, 50), Fetcher()
    fetcher._combined_loader = types.SimpleNamespace(_iterator=types.SimpleNamespace(iterators=[iter(loader)]))
    fetcher.fetched = 0
    assert next(fetcher) == 0 and "serving" in host_states()
    assert next(fetcher) == 1 and "serving" not in host_states()


def test_a_library_that_uses_its_process_id_as_it_is_imported_does_not_retire_hosts(folder, monkeypatch):
    """joblib does so, and scikit-learn and librosa import it."""
    write("site-packages/namer.py", "import os, random\nNAME = f'{os.getpid()}-{random.Random().random()}'")
    monkeypatch.syspath_prepend(folder / "site-packages")
    namer = __import__("namer")
    loader = loader_of(lambda _: namer.NAME and os.getpid(), workers=1)
    assert set(loader) == set(loader)
