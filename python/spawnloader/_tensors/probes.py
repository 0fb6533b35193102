"""Checks the light operations against the trainer's torch, since its rules differ between versions."""

import functools
import itertools
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from spawnloader._tensors import stand_ins, table, values
from spawnloader._tensors.operations import draws
from spawnloader._tensors.tensor import Tensor

_LEGACY = "t.Tensor(a), t.FloatTensor([1, 2]), t.LongTensor(a), t.Tensor(0, 4)"


def describe(value: Any) -> Any:
    """What code can see of a value, in a form that is equal for a light one and torch's."""
    if type(value) in (Tensor, torch.Tensor):
        items = value._array if type(value) is Tensor else value.numpy()
        # Which NaN an operation gives depends on the processor's vector width, even within one tensor.
        items = np.where(items != items, np.nan, items) if items.dtype.kind == "f" else items
        return str(value.dtype), tuple(value.shape), value.stride(), items.tobytes()
    if type(value) is np.ndarray:
        return value.dtype, value.shape, value.size and value.strides, value.tobytes()
    if type(value) in (list, tuple, dict):
        return type(value), [describe(each) for each in (value.items() if type(value) is dict else value)]
    return repr(value)


def put(tensor: Any, index: Any, value: Any) -> Any:
    tensor[index] = value
    return tensor


def _evaluate(probe: Any, library: Any, generator: Any) -> Any:
    array = (np.arange(24).reshape(3, 4, 2) * 0.35 - 2.1).transpose(2, 0, 1)
    names = {"t": library, "np": np, "put": put, "g": generator, "a": array}
    names |= {
        "x": library.from_numpy(array.astype(np.float32)),
        "i": library.from_numpy(np.arange(6, dtype="i8").reshape(2, 3)),
    }
    return describe(eval(probe, names))


def _agrees(text: str) -> bool:
    probe = compile(text, "<probe>", "eval")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            light = _evaluate(probe, stand_ins.known["torch"], draws.Generator(1))
            return bool(light == _evaluate(probe, torch, torch.Generator().manual_seed(1)))
    except Exception:
        return False


_passes = functools.cache(_agrees)


@functools.cache
def find_rounding() -> tuple[bool, bool]:
    """How this torch computes a uniform draw. If in no known way, the probe of `uniform_` fails."""
    (probe,) = (probe for names, _, probe in table.OPERATIONS if names == ".uniform_")
    for rounding in itertools.product((True, False), (True, False)):
        draws.rounding = rounding
        if _agrees(probe):
            break
    return draws.rounding


def sum_keeps_size() -> bool:
    return type((1,) + torch.Size([1])) is torch.Size  # noqa: RUF005


def first_failure(names: Collection[str] | None) -> str | None:
    """The first of the operations with these names, or of all, that differs from torch's. Operators always count."""
    values.sum_keeps_size = sum_keeps_size()
    for listed, _, probe in [*table.OPERATIONS, (" ".join(n for n in stand_ins.known if "Tensor" in n), None, _LEGACY)]:
        own = [each.lstrip("+@").rpartition(".")[2] for each in listed.split()]
        if probe and (names is None or any(each in names or each.startswith("__") for each in own)):
            if own == ["uniform_"]:
                find_rounding()
            if not _passes(probe):
                return own[0]
    return None
