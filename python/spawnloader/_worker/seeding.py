"""Seeds a worker and gives it its `get_worker_info()`, without importing NumPy or torch."""

import sys
from collections.abc import Callable
from typing import Any

from spawnloader._compat import torch_names
from spawnloader._core import random_state
from spawnloader._core.import_hooks import when_imported
from spawnloader._transfer import undo
from spawnloader._transfer.imports import early_torch

_with_info: list[Any] = []  # The module that holds the worker info, once it is set.


def seed_worker(base_seed: int, worker_id: int) -> None:
    """Seeds `random`, NumPy and torch as stock does, each as soon as it is imported."""
    random_state.batch_seed = None
    random_state.seed_worker(base_seed, worker_id, ("random",))

    if light := random_state.light_generator:
        light.seed_devices(base_seed + worker_id)

    def seed(library: str) -> None:
        if library == "torch" and light:
            light.hand_over(sys.modules["torch"])
            return
        random_state.seed_worker(base_seed, worker_id, (library,))
        if library == "torch":  # This seeds its accelerators too.
            sys.modules["torch"].manual_seed(base_seed + worker_id)
        if random_state.batch_seed is not None:  # A generator that arrives during a batch gets that batch's seed.
            random_state.seed_one(library, random_state.batch_seed)

    undo.later(when_imported("numpy.random", lambda: seed("numpy")))
    undo.later(when_imported("torch", lambda: seed("torch")))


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
