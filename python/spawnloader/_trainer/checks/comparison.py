"""Finds where a batch that the trainer has made differs from a worker's."""

import dataclasses
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from spawnloader._core.introspection import attributes_of


def differences(
    ours: Any, theirs: Any, pids: Sequence[tuple[int, int]] = (), field: str = ""
) -> Iterator[tuple[str, int | None, str]]:
    """For each difference: the field, the row in the batch if that is known, and what differs.

    `pids` are pairs of our process id and theirs, which count as equal.
    """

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
        for own, their in pids if str(ours.dtype).endswith(("int32", "int64", "float32", "float64")) else ():
            unequal = unequal & ~np.asarray((one == own) & (other == their))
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
            for inner, row, detail in differences(
                ours[key], theirs[key], pids, field if is_row else f"{field}[{key!r}]"
            ):
                yield inner, key if is_row else row, detail
    elif (attributes_of(ours) and not _has_equality(ours)) or dataclasses.is_dataclass(ours):
        for name, value in attributes_of(ours).items():
            yield from differences(value, getattr(theirs, name, None), pids, f"{field}.{name}")
    elif _has_equality(ours) and not np.all(ours == theirs) and np.all(ours == ours):
        with_their_pid = (str(ours).replace(str(own), str(their)) for own, their in pids if str(own) in str(ours))
        if str(theirs) not in with_their_pid:
            yield field, None, values(ours, theirs)


def _has_equality(value: Any) -> bool:
    return any("__eq__" in vars(base) for base in type(value).__mro__[:-1])
