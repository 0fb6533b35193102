"""stats()."""

import json
import sys
import time

import numpy as np
import pytest

from spawnloader._core.pickling import Call
from spawnloader._pipelines.times import Times
from spawnloader._trainer.stats import make_stats
from spawnloader._trainer.timing.waits import PARTS, WaitClock
from support import loader_of, run_as_main, write

PAUSE = 0.4
IS_PROFILE_COARSE = sys.platform != "win32" and sys.version_info[:2] == (3, 12)


def test_it_names_the_slowest_sample_and_reads_as_a_table_and_as_data():
    # With torch, a new host's first sample would be the slowest, because it would include the import.
    loader = loader_of(lambda index: time.sleep(0.5 * (index == 13)) or np.ones(5000, np.float32), 24, batch_size=2)
    assert "too little" in loader.stats()["advice"]
    kept = list(loader)
    stats = loader.stats()
    assert (stats["batches"], [worker["batches"] for worker in stats["workers"]]) == (12, [6, 6])
    assert stats["slowest"][0]["indices"] == [13]
    assert stats["workers"][0]["sample_seconds"] >= stats["slowest"][0]["seconds"] >= 0.45
    assert 0 < stats["waited_seconds"] <= stats["seconds"]
    assert stats["pool_bytes"] >= stats["shared_bytes"] >= 40_000 * len(kept)
    assert json.loads(json.dumps(stats)) == stats
    assert "slowest indices: [13]" in str(stats)
    assert str(stats).endswith(stats["advice"])


def test_each_epoch_of_persistent_workers_is_counted_by_itself():
    with loader_of(int, 6, persistent_workers=True) as loader:
        list(loader)
        next(iter(loader))
        assert loader.stats()["batches"] == 1


def test_without_workers_it_advises_some():
    loader = loader_of(lambda _: time.sleep(0.05), 4, 0)
    list(loader)
    assert "set num_workers" in loader.stats()["advice"]


def advice_for(waited, workers=2, samples=1.0, collation=0.0, idle=0.0, slowest=0.001, importing=0.0, **figures):
    """Of an epoch that took a second after its first batch."""
    clock = WaitClock()
    clock.before_first, clock.waited, clock.last = importing, waited, clock.first + 1
    worker = {"batches": 100, "sample_seconds": samples, "collation_seconds": collation, "idle_seconds": idle}
    figures |= {"workers": [worker] * workers, "slowest": [{"indices": [0], "seconds": slowest}]}
    return make_stats(clock, batches=100, blocked=[0, importing, 0, 0, waited], **figures)["advice"]


def test_the_advice_follows_from_the_figures(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    assert "not the bottleneck" in advice_for(0.01)
    assert "raise num_workers" in advice_for(0.5)
    assert "make those cheaper" in advice_for(0.5, 8)
    assert "collate_fn" in advice_for(0.5, 8, collation=2)
    assert 'seeding="batch"' in advice_for(0.5, idle=1, slowest=0.4)
    assert "raise batch_size" in advice_for(0.5, idle=1)
    assert "imports in new hosts" in advice_for(0.5, idle=9, slowest=0.4, importing=9)
    assert "raise num_workers" in advice_for(0.9, idle=0.8, slowest=0.4, importing=0.8)


@pytest.mark.parametrize("seconds", [0.02, 1.5])
def test_a_step_is_blamed_only_for_a_large_share(seconds):
    times = Times()
    times.transform = seconds
    times.add_python_step(("Blur", "it has no native form"), seconds)
    assert ("Blur" in advice_for(0.5, times=times)) == (seconds > 1)


class SlowToPickle:
    def __getstate__(self):
        time.sleep(PAUSE)
        return {}


class SlowSampler:
    def __iter__(self):
        for index in range(8):
            time.sleep(PAUSE * (index == 6))
            yield index


@pytest.mark.parametrize(
    "part", ["preparing", "importing", "loading", "initialising", "samples", "collation", "receiving"]
)
def test_the_parts_add_up_to_the_wait_that_the_user_saw(part, folder):
    write("slow_to_import.py", f"import time\ntime.sleep({PAUSE})")
    pause = PAUSE
    sample = {
        "importing": lambda index: __import__("slow_to_import") and index,
        "samples": lambda index: time.sleep(pause * (index == 7)),
    }.get(part, int)
    options = {
        "initialising": {"worker_init_fn": lambda _: time.sleep(pause)},
        "collation": {"collate_fn": lambda index: time.sleep(pause * (index == 7))},
        "receiving": {"sampler": SlowSampler()},
    }.get(part, {})
    list(loader_of(lambda _: pause))  # Cold hosts would add to the wait.
    loader = loader_of(sample, 8, **options)
    loader.dataset.extra = {"preparing": SlowToPickle(), "loading": Call(time.sleep, PAUSE)}.get(part)
    began = time.perf_counter()
    batches = iter(loader)
    next(batches)
    seen = time.perf_counter() - began
    time.sleep(0.1)  # The training step is no part of the wait.
    began = time.perf_counter()
    list(batches)
    seen += time.perf_counter() - began
    stats = loader.stats()
    waits = stats["waits"]
    assert sum(waits.values()) == pytest.approx(stats["first_batch_seconds"] + stats["waited_seconds"])
    assert seen - 0.08 < sum(waits.values()) <= seen
    assert waits[part] > 0.6 * PAUSE, stats
    assert PARTS[part] in str(stats)
    if part == "importing":
        assert stats["slowest"][0]["seconds"] < PAUSE / 2


def test_the_profile_names_the_functions_that_take_the_time(folder):
    # Reading the clock holds the GIL, and a checksum releases it: a profile must not be drawn to either.
    script = """
        import fractions, time, zlib

        def busy():
            end = time.perf_counter() + 0.002
            while time.perf_counter() < end:
                pass

        def brief():
            zlib.crc32(bytes(6000))

        def in_a_library():
            sum(fractions.Fraction(1, n) for n in range(1, 400))

        def sample(index):
            busy(), brief(), in_a_library()
    """
    loader = loader_of(run_as_main(script)["sample"], 300, 1)
    list(loader)
    stats = loader.stats()
    rows = {row["function"]: row for row in stats["functions"]}
    assert rows["busy"]["share"] > rows.get("brief", {"share": 0})["share"] or IS_PROFILE_COARSE
    assert rows["busy"]["file"].endswith("script.py") and rows["busy"]["called_from"] is None
    library = next(row for row in stats["functions"] if row["file"].endswith("fractions.py"))
    assert "(script.py:" in library["called_from"]
    assert "busy (script.py:" in str(stats)
