"""stats()."""

import json
import time

import numpy as np

from spawnloader._trainer.stats import make_stats
from support import loader_of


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


def test_the_advice_follows_from_the_figures(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)

    def advice(waited, workers, samples=1.0, collation=0.0, idle=0.0, slowest=0.001):
        worker = {"batches": 100, "sample_seconds": samples, "collation_seconds": collation, "idle_seconds": idle}
        return make_stats(
            100, 0, 1, waited, workers=[worker] * workers, slowest=[{"indices": [0], "seconds": slowest}]
        )["advice"]

    assert "not the bottleneck" in advice(0.01, 2)
    assert "raise num_workers" in advice(0.5, 2)
    assert "samples" in advice(0.5, 8)
    assert "collate_fn" in advice(0.5, 8, collation=2)
    assert 'seeding="batch"' in advice(0.5, 2, idle=1, slowest=0.4)
    assert "raise batch_size" in advice(0.5, 2, idle=1)
