"""`DataLoader.verify`: loads the same batches in the trainer and in a worker, and finds the first difference."""

import contextlib
import copy
import dataclasses
import itertools
import random
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from spawnloader._compat import torch_internals
from spawnloader._core import random_state
from spawnloader._core.introspection import attributes_of, is_a
from spawnloader._transfer import object_paths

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
        if found := next(_differences(*pair, ""), None):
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
        batches.extend(map(_copied, itertools.islice(loader, count)))
    except Exception as error:
        batches.append(error)
    return batches


def _copied(batch: Any) -> Any:
    try:
        return copy.deepcopy(batch)
    except (TypeError, RuntimeError):
        return batch


def _take_here(loader: Any, count: int, init: Any) -> list[Any]:
    with _restored([loader.dataset, loader.collate_fn, init]):
        seed = random_state.draw_seed(torch.Generator().manual_seed(_SEED))
        torch_internals.set_worker_info(0, 1, seed, loader.dataset)
        try:
            if init:
                init(0)
            return _take(loader, count)
        finally:
            torch_internals.clear_worker_info()


@contextlib.contextmanager
def _restored(roots: list[Any]) -> Iterator[None]:
    """Puts back the attributes, small containers and generators that these objects reach."""
    with contextlib.ExitStack() as steps:
        for value, *_ in object_paths.walk(("", each) for each in roots):
            if is_a(value, random.Random) and not is_a(value, random.SystemRandom):
                steps.callback(value.setstate, value.getstate())
            elif is_a(value, np.random.RandomState | torch.Generator):
                steps.callback(value.set_state, value.get_state())
            elif is_a(value, np.random.Generator):
                steps.callback(setattr, value.bit_generator, "state", value.bit_generator.state)
            elif type(value) is list:
                steps.callback(value.__setitem__, slice(None), value.copy())
            elif not is_a(value, type) and type(value).__name__ != "module":
                items = value if type(value) is dict else attributes_of(value)
                steps.callback(_put_back, items, dict(items))
        yield


def _put_back(items: dict[Any, Any], before: dict[Any, Any]) -> None:
    for key in items.keys() - before.keys():
        del items[key]
    dict.update(items, before)


def _differences(ours: Any, theirs: Any, field: str) -> Iterator[tuple[str, int | None, str]]:
    """For each difference: the field, the row in the batch if that is known, and what differs."""

    def values(one: Any, other: Any) -> str:
        return f"{reprlib.repr(one)} in the trainer, but {reprlib.repr(other)} in a worker"

    if isinstance(ours, Exception) or isinstance(theirs, Exception):
        side, error = ("the trainer", ours) if isinstance(ours, Exception) else ("a worker", theirs)
        yield field, None, f"only {side} raised {type(error).__name__}: {error}"
    elif type(ours) is not type(theirs):
        yield field, None, values(type(ours), type(theirs))
    elif isinstance(ours, torch.Tensor | np.ndarray):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            yield field, None, values(*(f"{each.dtype} {tuple(each.shape)}" for each in (ours, theirs)))
            return
        one, other = (
            each.detach().to_dense().cpu() if isinstance(each, torch.Tensor) else each for each in (ours, theirs)
        )
        unequal = np.asarray((one != other) & ((one == one) | (other == other)))
        if unequal.any():
            place = tuple(map(int, np.argwhere(unequal)[0]))
            yield (
                field,
                place[0] if place else None,
                f"at {list(place)} it is {values(one[place].item(), other[place].item())}",
            )
    elif isinstance(ours, Mapping | list | tuple):
        keys = [list(each) if isinstance(each, Mapping) else range(len(each)) for each in (ours, theirs)]
        if keys[0] != keys[1]:
            yield field, None, values(*keys)
            return
        for key in keys[0]:
            # Collation leaves strings, and a collate_fn may leave anything, in a sequence with an item for each sample.
            is_row = not isinstance(ours, Mapping) and not isinstance(ours[key], torch.Tensor | Mapping | list | tuple)
            for inner, row, detail in _differences(ours[key], theirs[key], field if is_row else f"{field}[{key!r}]"):
                yield inner, key if is_row else row, detail
    elif (attributes_of(ours) and not _has_equality(ours)) or dataclasses.is_dataclass(ours):
        for name, value in attributes_of(ours).items():
            yield from _differences(value, getattr(theirs, name, None), f"{field}.{name}")
    elif _has_equality(ours) and not np.all(ours == theirs) and np.all(ours == ours):
        yield field, None, values(ours, theirs)


def _has_equality(value: Any) -> bool:
    return any("__eq__" in vars(base) for base in type(value).__mro__[:-1])
