"""Stores what users can store, as the installed spawnloader writes it. Run it at a release: make.py FOLDER."""

import json
import lzma
import os
import pickle
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import spawnloader
from resumable import CASES, END, Noisy, events, seed_everything
from support import BUILT, in_worker


def states():
    """For each kind of loader: before, within and at the end of an epoch, and after it, with the rest of the run."""
    for case in CASES:
        for options in ({"seeding": "batch"}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}):
            seed_everything(0)
            with spawnloader.StatefulDataLoader(batch_size=3, **options | CASES[case]()) as loader:
                run, saved = [], [loader.state_dict()]
                for event in events(loader, 0, 2):
                    run.append(event if event is END else event.tolist())
                    saved.append(loader.state_dict())
            end = run.index(END)
            stops = {stop: saved[stop] for stop in (0, 1, end, end + 1, end + 2)}
            yield {"case": case, "options": options, "run": run, "states": stops}


def states_in_json(runs):
    """One state within an epoch for each of three loaders whose samplers and datasets keep only plain values."""
    return {
        each["case"]: {"state": each["states"][1], "rest": each["run"][1:]}
        for each in runs
        if each["case"] in ("generator", "sampler with a state", "stream that resets")
        and each["options"].get("persistent_workers")
    }


def raised(function):
    try:
        function()
    except Exception as error:
        return error
    raise AssertionError("it did not raise")


def main(folder):
    loader = spawnloader.DataLoader(range(6), 2, num_workers=1, seeding="batch", max_restarts=1)
    list(loader)
    native = spawnloader.NativeDataset(BUILT / "obedient", "size 9 floats 2")
    started = (n for n in range(3))
    next(started)
    things = {
        "stats": loader.stats(),
        "loader": loader,
        "stateful loader": spawnloader.StatefulDataLoader(Noisy(), 4),
        "shared list": spawnloader.SharedList(["path", {"label": 3}]),
        "samples": [native[1], native[2]],
        "death": spawnloader.WorkerDied("exited unexpectedly", 1, 22, 3, [4, 5]),
        "refusal": raised(lambda: in_worker(lambda: next(started))),
        "functions": [spawnloader.install, spawnloader.uninstall, spawnloader.shutdown],
        "private errors": [
            module.__dict__[name]("text")
            for name in ("WorkerTraceback", "Refused", "CudaError")
            for key, module in list(sys.modules.items())
            if key.startswith("spawnloader.") and getattr(module.__dict__.get(name), "__module__", None) == key
        ],
    }
    folder.mkdir(exist_ok=True)
    (folder / "objects.pickle").write_bytes(pickle.dumps(things, 4))
    # As text, so that the test can put its own paths in.
    native.library, native._directory = "LIBRARY", os.curdir
    (folder / "native_dataset.pickle").write_bytes(pickle.dumps(native, 0))
    runs = list(states())
    with lzma.open(folder / "states.pt.xz", "wb") as file:
        torch.save(runs, file)
    (folder / "states_in_json.json").write_text(json.dumps(states_in_json(runs)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
