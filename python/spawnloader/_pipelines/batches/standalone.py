"""A pipeline that is native from end to end, for a host that imports neither torch nor torchvision."""

from typing import Any, NamedTuple

from spawnloader import _native
from spawnloader._core import random_state
from spawnloader._pipelines.batches.described import Source
from spawnloader._pipelines.batches.maker import BatchMaker
from spawnloader._pipelines.batches.outputs import LeafOutput, TensorOutput
from spawnloader._pipelines.cache.owner import Location
from spawnloader._pipelines.engine import files
from spawnloader._pipelines.engine.generators import OwnGenerator, RandomSource
from spawnloader._pipelines.engine.steps import Range
from spawnloader._pipelines.fetcher import PipelineFetcher
from spawnloader._pipelines.lazy.evaluator import Evaluator
from spawnloader._pipelines.times import Times


class Standalone(NamedTuple):
    """It holds NumPy arrays, the dataset's own lists, plain data and a `target_transform`. Transforms are pickles."""

    source: Source
    pillow: files.PillowSettings
    exp_tables: dict[Range, Any]

    def start(self, session: _native.Session | None, random: RandomSource, cache: Location | None = None) -> Any:
        """Returns the fetcher of one worker.

        Args:
            session: The batches are written to its leaves. With None they are tensors, which needs torch.
            random: An `OwnGenerator` with the worker's seed, which the caller also reseeds, saves and restores. If the
                user's code runs in this worker and may touch torch's generator, a `TorchGenerator`.
            cache: Where the cache of decoded images is.
        """
        fetcher = PipelineFetcher(None, cache, session, Times())
        fetcher.inner = StandaloneFetcher(self, session, random, fetcher.evaluator)
        return fetcher


class StandaloneFetcher:
    def __init__(
        self, standalone: Standalone, session: _native.Session | None, random: RandomSource, evaluator: Evaluator
    ) -> None:
        self._standalone, self._session, self._random = standalone, session, random
        output = LeafOutput(session) if session else TensorOutput()
        self._maker = BatchMaker(output, random, evaluator, standalone.pillow, standalone.exp_tables)
        self._dataset: Any = None

    def fetch(self, indices: Any) -> Any:
        """Returns the batch, for `ResultPickler.dumps_collated`: a list of placeholders for the session's leaves.

        If the native code cannot make it, this imports torch and runs the original classes. The result is then a list
        of tensors, or stock's error.
        """
        if self._session:
            self._session.enter(_native.SAMPLE)
        batch = self._maker.make(self._standalone.source, indices)
        if batch is not None:
            return batch
        from spawnloader._pipelines.batches import originals

        if self._dataset is None:
            self._dataset = originals.rebuild(self._standalone.source)
        with files.applied(self._standalone.pillow):
            return originals.fetch(self._dataset, indices, self._random)


class SeededFetcher:
    """Keeps a generator of its own in step with the seeds that torch's would get."""

    def __init__(self, standalone: Standalone, session: _native.Session, seed: int, cache: Location | None) -> None:
        self._random = OwnGenerator(seed)
        self._fetcher = standalone.start(session, self._random, cache)

    def fetch(self, indices: Any) -> Any:
        if random_state.batch_seed is not None:
            self._random.seed(random_state.batch_seed)
        return self._fetcher.fetch(indices)

    def finish(self) -> None:
        """Call before the dataset's next epoch."""
