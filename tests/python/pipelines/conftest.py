import collections

import pytest

from spawnloader import _vision
from spawnloader._pipelines.batches import maker
from spawnloader._pipelines.chains import chain, probes
from spawnloader._pipelines.lazy.origins import JpegOrigin

if not hasattr(_vision, "use_vector_path"):  # These tests also run against wheels, which always use the best path.
    _best = _vision.vector_paths()[:1]
    _vision.vector_paths, _vision.use_vector_path = _best.copy, _best.index


@pytest.fixture
def renders(monkeypatch):
    """Counts what this process makes natively, so that no comparison passes only because everything fell back."""
    counts = collections.Counter()
    run, make, take_jpeg = chain.Chain.run, maker.BatchMaker.make, JpegOrigin.take_jpeg
    run_stock = probes.run_stock  # Importing them later would make the probes' own runs count.

    def counted(name, function, step=1):
        def call(*arguments):
            result = function(*arguments)
            counts[name] += step * (result is not None)
            return result

        return call

    monkeypatch.setattr(chain.Chain, "run", counted("samples", run))
    monkeypatch.setattr(chain, "run_stock", counted("samples", run_stock, -1))
    monkeypatch.setattr(maker.BatchMaker, "make", counted("batches", make))
    monkeypatch.setattr(JpegOrigin, "take_jpeg", counted("deferred files", take_jpeg))
    return counts
