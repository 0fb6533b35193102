"""What users stored with a release still loads. Each folder here was written by make.py at the commit that names it."""

import io
import json
import lzma
import pickle
from pathlib import Path

import pytest
import torch
from torch.utils.data import default_collate

import spawnloader
from resumable import CASES, END, events
from support import BUILT

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/objects.pickle"))
pytestmark = [
    pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name),
    pytest.mark.filterwarnings("ignore:the iterable dataset has no state_dict"),
]


def rest_of_run(loader, first_epoch):
    return [event if event is END else event.tolist() for event in events(loader, first_epoch, 2)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.many_starts
def test_saved_states_resume(release, case):
    runs = torch.load(io.BytesIO(lzma.decompress((release / "states.pt.xz").read_bytes())), weights_only=True)
    runs = [each for each in runs if each["case"] == case]
    assert len(runs) == 3
    for each in runs:
        for stop, state in each["states"].items():
            with spawnloader.StatefulDataLoader(batch_size=3, **each["options"] | CASES[case]()) as loader:
                loader.load_state_dict(state)
                assert rest_of_run(loader, each["run"][:stop].count(END)) == each["run"][stop:]


def test_states_that_were_kept_as_json_resume(release):
    for case, kept in json.loads((release / "states_in_json.json").read_text()).items():
        options = {"batch_size": 3, "num_workers": 2, "persistent_workers": True}
        with spawnloader.StatefulDataLoader(**options | CASES[case]()) as loader:
            loader.load_state_dict(kept["state"])
            assert rest_of_run(loader, 0) == kept["rest"]


class WithoutPrivateNames(pickle.Unpickler):
    """The files also hold private exceptions and functions, which are no user's data."""

    def find_class(self, module, name):
        if module.startswith("spawnloader._") and name in ("install", "uninstall", "shutdown"):
            return getattr(spawnloader, name)
        is_private_error = name in ("CannotTravel", "WorkerTraceback", "Refused", "CudaError")
        return Exception if is_private_error else super().find_class(module, name)


def test_pickled_objects_load_and_work(release):
    things = WithoutPrivateNames(io.BytesIO((release / "objects.pickle").read_bytes())).load()
    assert things["stats"]["batches"] == 3 and repr(things["stats"]).startswith("3 batches")
    assert [batch.tolist() for batch in things["loader"]] == [[0, 1], [2, 3], [4, 5]]
    assert things["loader"].max_restarts == 1
    assert things["stateful loader"].state_dict()["loader"]["batch size"] == 4
    assert (type(things["shared list"]), list(things["shared list"])) == (
        spawnloader.SharedList,
        ["path", {"label": 3}],
    )
    batch = default_collate(things["samples"])
    assert batch["values"].tolist() == [[1, 1], [2, 2]] and type(batch["tokens"]) is list
    death = things["death"]
    assert (type(death), death.worker_id, death.pid, death.exit_code) == (spawnloader.WorkerDied, 1, 22, 3)
    assert death.indices == [4, 5]


def test_a_pickled_native_dataset_loads(release):
    library = spawnloader.NativeDataset(BUILT / "obedient").library.encode("raw-unicode-escape")
    text = (release / "native_dataset.pickle").read_bytes().replace(b"LIBRARY", library.replace(b"\\", b"\\u005c"))
    dataset = pickle.loads(text)
    assert (type(dataset), len(dataset), dataset[7]["values"].tolist()) == (spawnloader.NativeDataset, 9, [7, 7])
