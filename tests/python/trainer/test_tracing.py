"""The timeline, the profiler's view of the waits, and what a slow start says."""

import io
import itertools
import json
import pickle
import sys
import time

import pytest
import torch

from spawnloader._trainer.group import timeout
from support import eventually, loader_of


def tracks_of(stats, path):
    stats.save_trace(path)
    events = json.loads(path.read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"].partition(": ")[2] for each in events if each["ph"] == "M"}
    return {name: [each for each in events if each["ph"] == "X" and each["tid"] == tid] for tid, name in names.items()}


def test_the_timeline_shows_a_slow_sample_and_the_wait_for_it(tmp_path):
    def sample(index):
        time.sleep(0.3 * (index == 3))
        return time.time() * 1e6

    loader = loader_of(sample, 6, prefetch_factor=1)
    made = list(loader)
    tracks = tracks_of(pickle.loads(pickle.dumps(loader.stats())), tmp_path / "trace.json")
    assert {name: len(slices) for name, slices in tracks.items()} == {"trainer": 6, "worker 0": 6, "worker 1": 6}
    for slices in tracks.values():
        assert all(one["ts"] + one["dur"] <= other["ts"] for one, other in itertools.pairwise(slices))
    slow, wait = tracks["worker 1"][2], tracks["trainer"][3]
    assert slow["name"] == "samples"
    assert slow["dur"] >= 280_000
    assert slow["ts"] < made[3] - 100_000 < slow["ts"] + slow["dur"] <= wait["ts"] + wait["dur"]


@pytest.mark.parametrize("workers", [0, 1])
def test_the_timeline_keeps_only_the_latest_batches(workers, tmp_path):
    loader = loader_of(int, 10_200, workers)
    assert tracks_of(loader.stats(), tmp_path / "trace.json") == {}
    list(loader)
    assert len(tracks_of(loader.stats(), tmp_path / "trace.json")["trainer"]) == pytest.approx(10_000, abs=2)


def test_the_profiler_shows_the_waits():
    batches = iter(loader_of(lambda index: time.sleep(0.3) or index, 2, 1, prefetch_factor=1))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        assert list(batches) == [0, 1]
    waits = [each for each in profile.events() if each.name == "spawnloader: waiting for a batch"]
    assert waits
    assert all(each.cpu_parent.name.startswith("enumerate(DataLoader)") for each in waits)


class Screen(io.StringIO):
    is_terminal = True

    def isatty(self):
        return self.is_terminal


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setattr(timeout, "SLOW_START_SECONDS", 0.1)
    return Screen()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_slow_start_is_explained_once_and_only_on_a_terminal(is_terminal, screen, monkeypatch):
    list(loader_of(int, 1, 1))
    screen.is_terminal = is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    list(loader_of(lambda _: time.sleep(0.3), 2, 1, worker_init_fn=lambda _: time.sleep(0.6)))
    assert screen.getvalue().count("waiting for the workers to start") == is_terminal
    assert ("\n  worker 0" in screen.getvalue()) == is_terminal


def test_slow_work_of_the_trainer_is_announced_while_it_lasts(screen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen)
    with timeout.announced_if_slow("pickling"):
        eventually(lambda: "spawnloader: still pickling after" in screen.getvalue())
