"""What the plan cannot vouch for is checked against the trainer, and loaded there if a worker's batch differs."""

import itertools
import logging
import os
import random
import warnings

import numpy as np
import pytest
import torch

import spawnloader
from calls import Calls, same
from spawnloader._core import errors
from support import loader_of

FALLS_BACK = "is loaded in this process"


@pytest.fixture(autouse=True)
def _warn_again(monkeypatch):
    monkeypatch.setattr(errors, "_warned", set())


class Forgets:
    scale = 1

    def __init__(self, scale):
        self.scale, self.generator = scale, random.Random()  # With a native part, its own way alone decides.

    def __reduce__(self):
        return Forgets, (1,)


class Keeps(Forgets):
    def __reduce__(self):
        return Keeps, (self.scale,)


def doubts_of(loader):
    return list(loader._spawnloader.hosts.doubts)


def test_an_ordinary_dataset_raises_no_doubt():
    table = np.arange(4)
    loader = loader_of(lambda index: torch.tensor(table[index]) + random.random())
    assert len(list(loader)) == 4 and doubts_of(loader) == []


def test_a_doubt_that_makes_no_difference_leaves_the_workers_at_work_and_the_trainer_as_it_was():
    part, generator, seen, counter = Keeps(3), np.random.RandomState(0), [], itertools.count()
    table = np.zeros(4)

    def sample(index):
        seen.append(index)
        table[index] += 1
        return os.getpid(), part.scale * index, len(seen), next(counter), table.sum(), generator.rand(), random.random()

    loader, state = loader_of(sample), random.getstate()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pids, scaled, lengths, counts, sums, _, _ = zip(*loader)
    assert "own way to pickle" in doubts_of(loader)[0]
    assert os.getpid() not in pids
    assert (scaled, lengths, counts, sums) == ((0, 3, 6, 9), (1, 1, 2, 2), (0, 0, 1, 1), (1, 1, 2, 2))
    assert (seen, next(counter), table.sum(), random.getstate()) == ([], 0, 0, state)
    assert generator.rand() == np.random.RandomState(0).rand()


def test_in_the_workers_place_the_trainer_keeps_their_writes_to_a_tensor_apart():
    part, table = Forgets(2), torch.zeros(4)
    view = table[1:]

    def sample(index):
        table[index] += part.scale
        return view.sum().item()

    with pytest.warns(spawnloader.PerformanceWarning, match=FALLS_BACK):
        assert [list(loader_of(sample)) for _ in range(2)] == [[0, 2, 2, 4]] * 2
    assert not table.any()


@pytest.mark.parametrize("persistent", [False, True])
def test_a_failed_check_gives_the_batches_that_workers_should_have_given(persistent):
    def run(part):
        seen = []

        def sample(index):
            seen.append(index)
            info = torch.utils.data.get_worker_info()
            return part.scale * index, info.id, len(seen), random.random(), np.random.rand(), torch.rand(1).item()

        loader = loader_of(sample, 6, persistent_workers=persistent, generator=torch.Generator().manual_seed(1))
        return [*loader, *loader], seen

    with pytest.warns(spawnloader.PerformanceWarning, match=f"{FALLS_BACK}.*Forgets has its own way") as caught:
        fallen = run(Forgets(3))
    assert len(caught) == 1 and fallen == run(Keeps(3))


def test_the_trainer_reads_samples_with_a_workers_default_device():
    def devices(part):
        return loader_of(lambda _: (part.scale, torch.ones(1).device.type), seeding="batch")

    with torch.device("cuda:0"):
        checked = devices(Keeps(3))
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert list(checked) == [(3, "cpu")] * 4
        assert doubts_of(checked) and checked.verify()
        with pytest.warns(spawnloader.PerformanceWarning, match=FALLS_BACK):
            assert list(devices(Forgets(3))) == [(3, "cpu")] * 4


def test_a_field_that_differs_between_any_two_runs_is_disregarded():
    part = Keeps(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        batches = list(loader_of(lambda index: {"value": part.scale * index, "noise": os.urandom(8)}))
    assert [each["value"] for each in batches] == [0, 2, 4, 6]


def test_objects_that_are_found_by_their_ids_are_still_found():
    steps = [[number] for number in range(4)]
    names = {id(step): str(step) for step in steps}
    with pytest.warns(spawnloader.PerformanceWarning, match=FALLS_BACK):
        assert list(loader_of(lambda index: names.get(id(steps[index])))) == ["[0]", "[1]", "[2]", "[3]"]


def test_each_worker_and_epoch_goes_on_from_where_a_generator_is():
    dataset = Calls(lambda _: next(dataset.tickets), tickets=(number for number in range(99)))
    next(dataset.tickets)
    loader = spawnloader.DataLoader(dataset, None, num_workers=2, collate_fn=same)
    with pytest.warns(spawnloader.PerformanceWarning, match=FALLS_BACK):
        assert list(loader) == list(loader) == [1, 1, 2, 2]
    assert next(dataset.tickets) == 1


def test_an_error_of_the_dataset_itself_is_no_reason_to_fall_back():
    part = Keeps(0)
    loader = loader_of(lambda _: 1 / part.scale)
    with pytest.raises(ZeroDivisionError, match="in DataLoader worker process 0"):
        list(loader)
    assert not loader._spawnloader.fallback


def test_an_array_still_shows_a_write_to_its_buffer():
    raw = bytearray(1)
    over = np.frombuffer(raw, np.uint8)
    with pytest.warns(spawnloader.PerformanceWarning, match=FALLS_BACK):
        assert list(loader_of(lambda _: (raw.__setitem__(0, raw[0] + 1), int(over[0]))[1])) == [1, 1, 2, 2]


def test_the_check_prints_nothing_and_leaves_the_process_alone(capsys, caplog):
    part = Keeps(1)

    def sample(_):
        print("read")
        logging.getLogger("reader").warning("read")
        return part.scale, os.environ["SHARD"]

    loader = loader_of(sample, worker_init_fn=lambda worker: os.environ.update(SHARD=str(worker)))
    assert [shard for _, shard in loader] == ["0", "1", "0", "1"]
    assert doubts_of(loader) and not loader._spawnloader.fallback
    assert (capsys.readouterr().out, len(caplog.records), "SHARD" in os.environ) == ("read\n" * 4, 4, False)
