"""What docs/transfer.md and docs/compatibility.md say, where no test of a single mechanism shows it."""

import copy
import os
import pickle
import zlib
from pathlib import Path

import pytest
import torch

import spawnloader
from calls import Calls
from spawnloader import DataLoader
from spawnloader._transfer import registry
from support import in_worker, loader_of, run_as_main

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore::spawnloader.PerformanceWarning")]


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_users", {})


class Shelf:
    def owner(self):
        return os.getpid()


def test_a_reducer_changes_no_other_pickle():
    spawnloader.register_reducer(Shelf, lambda _: (str, ("reduced",)))
    shelf = Shelf()
    assert in_worker(lambda: shelf) == "reduced"
    assert type(pickle.loads(pickle.dumps(shelf))) is type(copy.copy(shelf)) is Shelf


@pytest.mark.parametrize(("reducer", "reason"), [(lambda _: 1 / 0, "division by zero"), (id, "its reducer returned")])
def test_an_object_whose_reducer_fails_stays_in_the_trainer(reducer, reason):
    spawnloader.register_reducer(Shelf, reducer)
    shelf = Shelf()
    with pytest.warns(spawnloader.PerformanceWarning, match=reason):
        assert in_worker(lambda: shelf.owner()) == os.getpid()


def test_a_sample_that_needs_the_very_object_is_made_in_the_trainer():
    packer = zlib.compressobj()
    with pytest.warns(spawnloader.PerformanceWarning, match="is loaded in this process"):
        assert list(loader_of(lambda _: type(packer).flush(packer.copy()), 1, 1)) == [zlib.compress(b"")]


def test_explain_names_the_rarer_ways_and_a_statement_that_failed():
    found = run_as_main("""
        import codecs, pathlib, threading, zlib
        import spawnloader, torch
        from calls import Calls

        packer = zlib.compressobj()
        codecs.register_error(str(pathlib.Path("log").write_text("again")), print)

        if __name__ == "__main__":
            model = torch.nn.Linear(1000, 1000, bias=False)
            dataset = Calls(lambda _: packer.copy(), lock=threading.Lock(), model=model)
            found = spawnloader.DataLoader(dataset, num_workers=1).explain()
    """)["found"]
    assert {"made anew", "sent when used", "made by the top level"} <= {item["how"] for item in found["items"]}
    assert any("line 7): PermissionError" in each for each in found["problems"]), found


def test_verify_runs_worker_init_fn_only_if_the_dataset_fails_without_it():
    def init(_):
        Path(f"ran in {os.getpid()}").touch()
        torch.utils.data.get_worker_info().dataset.scale = 2

    assert DataLoader(Calls(int), num_workers=1, worker_init_fn=init).verify()
    assert not list(Path().glob("ran in *"))
    dataset = Calls(lambda index: index * dataset.scale)
    assert DataLoader(dataset, num_workers=1, worker_init_fn=init).verify()
    assert Path(f"ran in {os.getpid()}").exists() and not hasattr(dataset, "scale")
