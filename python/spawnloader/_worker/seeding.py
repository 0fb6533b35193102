"""Seeds a worker, without importing NumPy or torch."""

import random
import sys

from spawnloader._core.import_hooks import when_imported
from spawnloader._transfer import undo


def seed_worker(base_seed: int, worker_id: int) -> None:
    """Seeds `random`, NumPy and torch as stock does, each as soon as it is imported."""
    seed = base_seed + worker_id
    random.seed(seed)

    def seed_numpy() -> None:
        generators = sys.modules["numpy"].random
        entropy = [worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
        generators.seed(generators.SeedSequence(entropy).generate_state(4))

    undo.later(when_imported("numpy", seed_numpy))
    undo.later(when_imported("torch", lambda: sys.modules["torch"].manual_seed(seed)))
