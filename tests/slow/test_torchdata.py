"""torchdata's StatefulDataLoader under install(): our hosts serve it, and its states are those of its own workers."""

import io
import itertools
import os
import sys
import warnings

import pytest
import torch
from torch.utils.data import IterableDataset, get_worker_info
from torchdata_samples import Counted, Cursors, Plain, Stream, Unaware

import spawnloader
from spawnloader._trainer import acquire
from support import STOCK_METHOD, assert_same

pytestmark = [pytest.mark.timeout(900), pytest.mark.filterwarnings("ignore:.*(set_vital|reads it again)")]

CASES = {
    "map": lambda: {"dataset": Plain(), "shuffle": True},
    "map with a state": lambda: {"dataset": Counted(), "shuffle": True, "persistent_workers": True},
    "map, unbatched": lambda: {"dataset": Plain(7), "batch_size": None, "snapshot_every_n_steps": None},
    "map, every 4": lambda: {"dataset": Counted(), "shuffle": True, "snapshot_every_n_steps": 4},
    "stream": lambda: {"dataset": Stream()},
    "stream, persistent": lambda: {"dataset": Stream(), "persistent_workers": True, "drop_last": True},
    "stream, every 5": lambda: {"dataset": Stream(), "snapshot_every_n_steps": 5},
    "stream with an iterator's state": lambda: {"dataset": Cursors()},
    "stream without a state": lambda: {"dataset": Unaware()},
}
EPOCHS = 2


def make(case, **options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    torch.manual_seed(0)
    options = {"batch_size": 2, "num_workers": 2, "multiprocessing_context": STOCK_METHOD} | CASES[case]() | options
    return StatefulDataLoader(**options)


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def run(loader):
    """Each epoch's batches, and its states: before the first batch, after each, and after the end."""
    epochs, states = [], []
    for _ in range(EPOCHS):
        batches = iter(loader)
        epochs.append([])
        states.append([stored(loader.state_dict())])
        for batch in batches:
            epochs[-1].append(batch)
            states[-1].append(stored(loader.state_dict()))
        states[-1].append(stored(loader.state_dict()))
    return epochs, states


def rest(case, state):
    loader = make(case)
    loader.load_state_dict(state)
    return list(loader)


@pytest.mark.parametrize("case", CASES)
def test_states_pass_between_torchdatas_workers_and_ours(case):
    expected, theirs = run(make(case))
    spawnloader.install()
    epochs, ours = run(make(case))
    assert_same(epochs, expected)
    if "every" not in case and "map" in case:
        assert_same(ours, theirs)
    for epoch, whole in enumerate(expected):
        for step, states in itertools.product(range(len(whole) + 1), (theirs, ours)):
            assert_same(rest(case, states[epoch][step]), whole[step:], f"epoch {epoch}, step {step}")
    after_the_end = rest(case, theirs[0][-1])
    spawnloader.uninstall()
    assert_same(after_the_end, rest(case, ours[0][-1]))
    # Each of these starts two new processes, so only the steps where a worker has nothing yet or has run out are tried.
    for step in (1, len(expected[1]) - 2) if STOCK_METHOD == "spawn" else range(len(expected[1]) + 1):
        assert_same(rest(case, ours[1][step]), expected[1][step:], f"step {step}")


@pytest.mark.parametrize("case", ["map, every 4", "stream, every 5", "stream without a state"])
def test_a_resumed_loader_can_be_saved_again(case):
    spawnloader.install()
    whole, state = list(make(case)), {}
    for step in range(0, len(whole), 3):
        loader = make(case)
        loader.load_state_dict(state)
        assert_same(list(itertools.islice(loader, 3)), whole[step : step + 3])
        state = stored(loader.state_dict())
        assert state["_steps_since_snapshot"] <= 5


def test_our_hosts_serve_it_and_it_needs_no_pickling():
    spawnloader.install()
    loader = make("map", collate_fn=lambda _: (sys.modules["spawnloader._core.pools"].is_host, os.getpid()))
    first, second = set(loader), set(loader)
    assert first == second
    assert [hosted for hosted, _ in first] == [True, True]
    assert acquire.why_left_to_stock(loader) == ""


def test_a_dataset_is_asked_for_its_state_only_as_often_as_wanted():
    class Asked(IterableDataset):
        times = 0

        def __iter__(self):
            return (self.times for _ in range(40))

        def state_dict(self):
            self.times += 1
            return {}

        def load_state_dict(self, state): ...

    spawnloader.install()
    assert max(make("stream", dataset=Asked(), batch_size=None, snapshot_every_n_steps=20)) == 4


def test_a_dead_worker_is_replaced_at_its_place(tmp_path):
    class Dies(Stream):
        def __iter__(self):
            for sample in super().__iter__():
                if get_worker_info().id == 0 and self.position == 5 and not (tmp_path / "died").exists():
                    (tmp_path / "died").touch()
                    os._exit(1)
                yield sample

    spawnloader.install(max_restarts=1)
    with pytest.warns(RuntimeWarning, match="restart 1 of 1"):
        assert_same(list(make("stream, every 5", dataset=Dies())), list(make("stream")))


@pytest.mark.parametrize(("workers", "message"), [(0, "not from a torchdata"), (1, "num_workers=1, not 2")])
def test_a_state_of_another_worker_count_is_refused(workers, message):
    spawnloader.install()
    state = make("map", num_workers=workers, multiprocessing_context=None).state_dict()
    with pytest.raises(ValueError, match=message):
        rest("map", state)


def test_defaults_that_cannot_apply_are_reported():
    spawnloader.install(seeding="batch")
    with pytest.warns(spawnloader.CompatibilityWarning, match="keeps torch's seeding"):
        iter(make("map"))
    with pytest.warns(spawnloader.CompatibilityWarning, match="device and seeding do not apply"):
        iter(make("map", num_workers=0, multiprocessing_context=None))


def test_an_unknown_release_keeps_its_own_workers(monkeypatch):
    monkeypatch.setattr("torchdata.__version__", "7.0.0")
    spawnloader.install()
    loader = make("map", num_workers=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(list(loader)) == len(loader)
    assert "torchdata 7.0.0" in acquire.why_left_to_stock(loader)
    assert any("left to stock workers, because torchdata 7.0.0" in str(each.message) for each in caught)
