"""max_restarts. Light hosts keep each restart quick."""

import random

import pytest
import torch

import spawnloader
from calls import deadly_at_five, die_once, drawn
from resumable import ResetsAtTheEnd, StartsWhereItIsTold, Stateless
from support import eventually, host_pids, loader_of

pytestmark = pytest.mark.filterwarnings("ignore:spawnloader. restart")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, marks=pytest.mark.many_starts),
        pytest.param({"seeding": "batch"}, marks=pytest.mark.many_starts),
        {"seeding": "batch", "in_order": False, "max_shared_bytes": 1},
    ],
)
def test_random_kills_change_nothing(options, light_hosts):
    seeded = "seeding" in options

    def epochs(kills):
        torch.manual_seed(0)
        chance, seen, restarts = random.Random(5), [], 0
        with loader_of(drawn if seeded else int, 60, 3, max_restarts=20, persistent_workers=True, **options) as loader:
            for _ in range(2):
                batches = iter(loader)
                victims = chance.sample(batches._workers, 3)
                for step, value in enumerate(batches):
                    seen.append(value)
                    if kills and step % 20 == 3:
                        victim = victims.pop()
                        eventually(lambda: victim.pid in host_pids())
                        pid = victim.pid
                        victim.kill()
                        eventually(lambda: pid not in host_pids())
                restarts += loader.stats()["restarts"]
        assert restarts == 6 * kills
        return seen if options.get("in_order", True) else sorted(seen)

    assert epochs(kills=True) == epochs(kills=False)


@pytest.mark.many_starts
def test_a_replacement_is_initialised_as_the_first_was_and_a_warning_says_so(tmp_path):
    state = {}

    def sample(index):
        if index == 3:
            die_once(tmp_path, index)
        return state["worker"]

    loader = loader_of(sample, 6, max_restarts=1, worker_init_fn=lambda worker: state.update(worker=worker))
    with pytest.warns(RuntimeWarning, match="restart 1 of 1.*code 9.*worker 1.*fetching sample 3"):
        assert list(loader) == [0, 1] * 3


@pytest.mark.parametrize(("allowed", "restarts"), [(1, 1), (1000, 4)])
def test_a_sample_that_kills_every_worker_is_named(allowed, restarts, light_hosts):
    loader = loader_of(deadly_at_five, 8, batch_size=2, max_restarts=allowed)
    with pytest.raises(spawnloader.WorkerDied, match=f"fetching sample 5.*restarted {restarts} times") as caught:
        list(loader)
    assert caught.value.indices == [4, 5]


def test_an_iterable_dataset_without_a_state_is_refused_at_once():
    with pytest.raises(ValueError, match=r"max_restarts needs.*state_dict"):
        spawnloader.DataLoader(Stateless(), num_workers=1, max_restarts=1)


@pytest.mark.parametrize("kind", [ResetsAtTheEnd, StartsWhereItIsTold])
@pytest.mark.many_starts
def test_an_iterable_dataset_goes_on_from_its_state(kind, tmp_path):
    epoch = torch.zeros(()).share_memory_()

    def collate(items):
        if results and (int(epoch), items[0] % 1000) in ((0, 104), (1, 0)):
            die_once(tmp_path, items[0])
        return items

    results = []
    for _ in ("undisturbed", "with deaths"):
        loader = spawnloader.DataLoader(
            kind(), 2, num_workers=2, collate_fn=collate, max_restarts=1, persistent_workers=True
        )
        results.append([[epoch.fill_(number), list(loader)][1] for number in range(3)])
        loader.close()
    assert results[1] == results[0]
    assert len(list(tmp_path.iterdir())) == 2
