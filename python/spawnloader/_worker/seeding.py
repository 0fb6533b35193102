"""Seeds a worker and gives it its `get_worker_info()`, without importing NumPy or torch."""

import random
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._compat import torch_names
from spawnloader._core import random_state
from spawnloader._core.import_hooks import when_imported
from spawnloader._transfer import undo
from spawnloader._transfer.code import early_torch

_with_info: list[Any] = []  # The module that holds the worker info, once it is set.


def seed_worker(base_seed: int, worker_id: int) -> None:
    """Seeds `random`, NumPy and torch as stock does, each as soon as it is imported."""
    seed = base_seed + worker_id
    random.seed(seed)

    def seed_numpy() -> None:
        generators = sys.modules["numpy.random"]
        entropy = [worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
        generators.seed(generators.SeedSequence(entropy).generate_state(4))
        _catch_up("numpy")

    def seed_torch() -> None:
        sys.modules["torch"].manual_seed(seed)
        _catch_up("torch")

    random_state.batch_seed = None
    undo.later(when_imported("numpy.random", seed_numpy))
    undo.later(when_imported("torch", seed_torch))


def _catch_up(library: str) -> None:
    """With seeding="batch", a generator that arrives during a batch gets that batch's seed."""
    if random_state.batch_seed is not None:
        random_state.seed_one(library, random_state.batch_seed)


def set_worker_info(worker_id: int, num_workers: int, seed: int, get_dataset: Callable[[], Any]) -> None:
    def put() -> None:
        module: Any = early_torch.module(torch_names.WORKER_MODULE)
        _with_info.append(module)
        setattr(
            module,
            torch_names.WORKER_INFO,
            module.WorkerInfo(id=worker_id, num_workers=num_workers, seed=seed, dataset=get_dataset()),
        )

    undo.later(early_torch.when_available(torch_names.WORKER_MODULE, put))


def clear_worker_info() -> None:
    while _with_info:
        setattr(_with_info.pop(), torch_names.WORKER_INFO, None)
