"""NativeDataset."""

import pickle
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import data

import spawnloader
from spawnloader import DataLoader, NativeDataset
from spawnloader._core import pools
from spawnloader._trainer.hosts import launch
from support import BUILT, assert_same, run_python

OBEDIENT = BUILT / "obedient"


def test_a_sample_is_a_dict_of_tensors():
    dataset = pickle.loads(pickle.dumps(NativeDataset(OBEDIENT, "size 9 floats 2")))
    sample = dataset[-2]
    del sample["seed"]
    expected = {
        "values": torch.full((2,), 7.0),
        "tokens": torch.full((2, 2), 7, dtype=torch.int32),
        "even": torch.tensor(False),
    }
    assert_same(dict(sample), expected)
    assert len(dataset) == len(list(dataset)) == 9


@pytest.mark.parametrize("batch_size", [None, 4])
def test_every_way_of_loading_gives_the_same_batches(batch_size):
    part, _ = data.random_split(data.Subset(NativeDataset(OBEDIENT), torch.arange(2, 20)), [13, 5])

    def batches(**options):
        torch.manual_seed(0)
        return [dict(batch) for batch in DataLoader(part, batch_size, shuffle=True, seeding="batch", **options)]

    expected = batches()
    assert len(expected) == (13 if batch_size is None else 4)
    assert isinstance(expected[0]["tokens"], torch.Tensor if batch_size is None else list)
    assert_same(batches(num_workers=2), expected)
    assert_same(batches(num_workers=2, worker_init_fn=int), expected)  # In Python hosts.


def test_its_workers_have_no_python_and_new_seeds_in_each_epoch(light_hosts):
    with DataLoader(NativeDataset(OBEDIENT), 5, num_workers=2, persistent_workers=True) as loader:
        assert len({int(seed) for _ in range(2) for batch in loader for seed in batch["seed"]}) == 40
        assert {Path(program) for _, _, program in pools.pool().view()[0]} == {launch.HOST_PROGRAM}
        if sys.platform != "win32":
            maps = Path(f"/proc/{loader._iterator._workers[0].pid}/maps").read_text()
            assert "obedient" in maps
            assert "libpython" not in maps


def test_without_the_host_executable_the_interpreter_serves(light_hosts, monkeypatch, tmp_path):
    monkeypatch.setattr(launch, "HOST_PROGRAM", tmp_path / "gone")
    assert [int(batch["values"][0, 0]) for batch in DataLoader(NativeDataset(OBEDIENT, "size 3"), num_workers=1)] == [
        0,
        1,
        2,
    ]


def test_an_exception_costs_its_batch_and_a_crash_names_its_sample():
    batches = iter(DataLoader(NativeDataset(OBEDIENT, "size 4 throw 1"), 2, num_workers=1))
    with pytest.raises(RuntimeError, match="worker process 0: sample 1: thrown, as told"):
        next(batches)
    assert len(list(batches)) == 1
    with pytest.raises(spawnloader.WorkerDied, match="fetching sample 3") as caught:
        list(DataLoader(NativeDataset(OBEDIENT, "exit 3"), 2, num_workers=1))
    assert caught.value.indices == [2, 3]


def test_it_resumes():
    first, second = (
        spawnloader.StatefulDataLoader(NativeDataset(OBEDIENT), 3, shuffle=True, num_workers=2) for _ in range(2)
    )
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert_same(list(second), list(batches))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "no such file"),
        ("no_symbol", "lacks the symbol"),
        ("wrong_version", "version 99"),
        ("needs_helper", "lost_helper"),
    ],
)
def test_a_library_that_does_not_load_says_why(name, cause):
    with pytest.raises(OSError, match=cause):
        NativeDataset(BUILT / name)


def test_a_library_may_be_in_a_folder_of_any_name(tmp_path):
    library = Path(NativeDataset(OBEDIENT).library)
    (tmp_path / "données 数据").mkdir()
    dataset = NativeDataset(shutil.copy(library, tmp_path / "données 数据"))
    assert len(list(DataLoader(dataset, 10, num_workers=1))) == 2


def test_a_command_prints_where_the_headers_are():
    folder = Path(run_python("-m", "spawnloader", "include")[0].strip())
    assert {path.name for path in (folder / "spawnloader").iterdir()} == {"dataset.h", "dataset.hpp", "data_type.hpp"}
