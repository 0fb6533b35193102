"""`DataLoader.verify`: loads the same batches in the trainer and in a worker, and finds the first difference."""

import copy
import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import torch

from spawnloader._compat import torch_internals
from spawnloader._core import random_state
from spawnloader._core.messages import UserObjects
from spawnloader._trainer.checks import check, comparison, emulation
from spawnloader._transfer.state import torch_modes

_SEED = 0


@dataclasses.dataclass(frozen=True)
class Verification:
    """The result of `DataLoader.verify`. It is true if no difference was found."""

    compared: int  # The number of batches that were equal.
    batch: int | None = None  # The number of the first batch that differs.
    sample: Any = None  # Its first index that differs, or for an iterable dataset the position in the batch.
    field: str = ""  # Such as "[1]['boxes']".
    detail: str = ""

    def __bool__(self) -> bool:
        return self.batch is None

    def __str__(self) -> str:
        if self:
            return f"{self.compared} batches are the same in the trainer and in a worker."
        sample = "" if self.sample is None else f", sample {self.sample!r}"
        return f"Batch {self.batch}{sample}{self.field and ', field '}{self.field} differs: {self.detail}"


def verify(loader: Any, count: int, make_loader: Callable[..., Any]) -> Verification:
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"batches must be a positive whole number, but got {count!r}")
    with random_state.preserved():
        indices = None if torch_internals.is_iterable(loader) else _first_indices(loader, count)
        is_batched = loader.batch_sampler is not None
        if indices is None:
            arguments = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
        else:
            arguments = {"batch_sampler": indices} if is_batched else {"sampler": indices, "batch_size": None}

        def load(workers: int, init: Any) -> list[Any]:
            generator = torch.Generator().manual_seed(_SEED)
            options = {"native": loader.native and workers > 0, "light_hosts": loader.light_hosts, "seeding": "batch"}
            with make_loader(
                loader.dataset,
                num_workers=workers,
                collate_fn=loader.collate_fn,
                worker_init_fn=init,
                generator=generator,
                **arguments,
                **options,
            ) as other:
                return _take(other, count) if workers else _take_here(other, count, init)

        # worker_init_fn may change the whole process, so it runs here only if the dataset fails without it.
        init, ours = None, load(0, None)
        if loader.worker_init_fn and ours and isinstance(ours[-1], Exception):
            init = loader.worker_init_fn
            ours = load(0, init)
        theirs = load(1, init)
    for number, pair in enumerate(itertools.zip_longest(ours, theirs, fillvalue=EOFError("no such batch"))):
        if all(isinstance(each, Exception) for each in pair):
            raise pair[0]
        if found := next(comparison.differences(*pair), None):
            field, row, detail = found
            sample = row if indices is None else _index_at(indices[number], row) if is_batched else indices[number]
            return Verification(number, number, sample, field, detail)
    return Verification(len(ours))


def _index_at(indices: Any, row: int | None) -> Any:
    return indices[row] if row is not None and row < len(indices) else None


def _first_indices(loader: Any, count: int) -> list[Any]:
    """From a copy of the sampler, which may have a state or a generator of its own."""
    try:
        sampler = copy.deepcopy(torch_internals.index_sampler(loader), {id(loader.dataset): loader.dataset})
    except TypeError as error:
        raise TypeError(
            f"verify() needs a sampler that can be copied, because it must not use it up: {error}"
        ) from error
    return list(itertools.islice(sampler, count))


def _take(loader: Any, count: int) -> list[Any]:
    """The batches, and then the exception if there is one."""
    batches: list[Any] = []
    try:
        # Each is copied, because a dataset in this process may reuse its buffers.
        batches.extend(map(emulation.copied, itertools.islice(loader, count)))
    except Exception as error:
        batches.append(error)
    return batches


def _take_here(loader: Any, count: int, init: Any) -> list[Any]:
    state = check.whole_state(UserObjects(loader.dataset, loader.collate_fn, init))
    with state.changed_by(state.new_part()), torch_modes.workers_device():
        seed = random_state.draw_seed(torch.Generator().manual_seed(_SEED))
        torch_internals.set_worker_info(0, 1, seed, loader.dataset)
        try:
            if init:
                init(0)
            return _take(loader, count)
        finally:
            torch_internals.clear_worker_info()
