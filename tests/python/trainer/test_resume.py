"""StatefulDataLoader: a run that is stopped anywhere goes on as an undisturbed one."""

import io
import json
import random
from pathlib import Path

import pytest
import torch

import resumable
from resumable import CASES, END, Noisy, events, seed_everything
from spawnloader import DataLoader, StatefulDataLoader
from support import assert_same, run_python, write

pytestmark = pytest.mark.filterwarnings("ignore:the iterable dataset has no state_dict")


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    assert file.tell() < 100_000
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("workers", ["none", pytest.param("fresh", marks=pytest.mark.many_starts), "persistent"])
@pytest.mark.parametrize("case", CASES)
def test_resuming_anywhere_gives_the_rest_of_the_run(case, workers):
    def make(seed):
        seed_everything(seed)
        # Without workers, samples draw from the trainer's generators, which are the trainer's to save.
        options = (
            {"seeding": "batch"}
            if workers == "none"
            else {"num_workers": 3, "persistent_workers": workers == "persistent"}
        )
        return StatefulDataLoader(batch_size=3, **options | CASES[case]())

    with make(0) as loader:
        whole, states = [], [through_a_file(loader.state_dict())]
        for event in events(loader):
            whole.append(event)
            states.append(through_a_file(loader.state_dict()))
    end = [event is END for event in whole].index(True)
    stops = (
        range(len(whole)) if workers == "none" else [0, end, end + 1, end + 2, random.Random(case).randrange(1, end)]
    )
    for stop in stops:
        with make(1 + stop) as loader:
            loader.load_state_dict(states[stop])
            assert_same(loader.state_dict(), states[stop])
            rest = events(loader, sum(event is END for event in whole[:stop]))
            assert_same(next(rest), whole[stop], f"after {stop}")
            again = through_a_file(loader.state_dict())
            if workers != "none" and stop == end + 2:  # From a state that a resumed loader saved.
                loader.load_state_dict(again)
                rest = events(loader, 1)
            assert_same(list(rest), whole[stop + 1 :], f"after {stop}")


@pytest.mark.many_starts
def test_persistent_workers_with_a_seeding_init_resume_in_a_later_epoch():
    options = {"num_workers": 1, "persistent_workers": True, "worker_init_fn": resumable.reseed_numpy}
    with StatefulDataLoader(Noisy(), 8, **options) as first, StatefulDataLoader(Noisy(), 8, **options) as second:
        list(first)
        second.load_state_dict(first.state_dict())
        assert_same(list(second), list(first))


def test_the_first_epoch_is_that_of_the_plain_loader():
    epochs = []
    for kind in (DataLoader, StatefulDataLoader):
        torch.manual_seed(0)
        epochs.append((list(kind(Noisy(), 3, shuffle=True, num_workers=2)), torch.rand(1)))
    assert_same(*epochs)
    assert not hasattr(DataLoader, "state_dict")


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.many_starts
def test_a_new_process_with_other_workers_loads_only_what_is_left(in_order, folder):
    options = {"batch_size": 3, "shuffle": True, "seeding": "batch"}
    loader = StatefulDataLoader(Noisy(), num_workers=3, in_order=in_order, **options)
    batches = iter(loader)
    done = {int(index) for _ in range(4) for index in next(batches)[:, 0]}
    torch.save(loader.state_dict(), "state.pt")
    rest = sorted(batch.tolist() for batch in batches)
    Path("log").mkdir()
    script = f"""
        import torch, spawnloader, resumable
        loader = spawnloader.StatefulDataLoader(resumable.Noisy(log="log"), **{options})
        loader.load_state_dict(torch.load("state.pt", weights_only=True))
        print(sorted(batch.tolist() for batch in loader))
    """
    assert json.loads(run_python(write("resume.py", script))[0]) == rest
    assert {int(path.name) for path in Path("log").iterdir()} == set(range(23)) - done


def test_a_batch_that_raised_counts_as_done():
    class Flawed(Noisy):
        def __getitem__(self, index):
            return 1 / (index - 1)

    first, second = (StatefulDataLoader(Flawed(4), None, num_workers=1) for _ in range(2))
    with pytest.raises(ZeroDivisionError):
        list(first)
    second.load_state_dict(first.state_dict())
    assert list(second) == [1, 0.5]


def saved():
    loader = StatefulDataLoader(Noisy(), 3, shuffle=True)
    next(iter(loader))
    return loader.state_dict()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"dataset": Noisy(24)}, "dataset length: 23, not 24"),
        ({"batch_size": 4}, "batch size: 3, not 4"),
        ({"seeding": "batch"}, "seeding"),
        ({"num_workers": 1}, "num_workers=0, not 1"),
        ({"dataset": resumable.Stateless(), "shuffle": None}, "kind of dataset"),
    ],
)
def test_the_state_of_another_loader_is_refused_by_name(options, complaint):
    loader = StatefulDataLoader(**{"dataset": Noisy(), "batch_size": 3, "shuffle": True} | options)
    with pytest.raises(ValueError, match=complaint):
        loader.load_state_dict(saved())


def test_a_damaged_or_newer_state_is_refused_and_changes_nothing():
    state = saved()
    loader = StatefulDataLoader(Noisy(), 3, shuffle=True)
    loader.load_state_dict(state)
    for key in state:
        for broken in ({name: value for name, value in state.items() if name != key}, state | {key: [[5]]}):
            with pytest.raises(ValueError, match="damaged"):
                loader.load_state_dict(broken)
    with pytest.raises(ValueError, match="version 2, newer"):
        loader.load_state_dict(state | {"version": 2})
    with pytest.raises(TypeError, match="dict"):
        loader.load_state_dict(None)
    assert len(list(loader)) == 7


def test_a_sampler_that_cannot_be_repeated_is_refused():
    loader = StatefulDataLoader(Noisy(), 3, sampler=list(range(23))[::-1])
    loader.load_state_dict(saved())
    with pytest.raises(ValueError, match="does not give the indices"):
        iter(loader)
