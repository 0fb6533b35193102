import collections

import pytest

from spawnloader._pipelines import batches, probes, segment


@pytest.fixture
def renders(monkeypatch):
    """Counts what this process makes natively, so that no comparison passes only because everything fell back."""
    counts = collections.Counter()
    run, make, take_jpeg = segment.Segment.run, batches.BatchMaker.make, segment.deferred.take_jpeg
    run_stock = probes.run_stock  # Importing them later would make the probes' own runs count.

    def counted(name, function, step=1):
        def call(*arguments):
            result = function(*arguments)
            counts[name] += step * (result is not None)
            return result

        return call

    monkeypatch.setattr(segment.Segment, "run", counted("samples", run))
    monkeypatch.setattr(segment, "run_stock", counted("samples", run_stock, -1))
    monkeypatch.setattr(batches.BatchMaker, "make", counted("batches", make))
    monkeypatch.setattr(segment.deferred, "take_jpeg", counted("deferred files", take_jpeg))
    return counts
