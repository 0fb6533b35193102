"""Finds the last bits of torch's `uniform_` and `exp`, which depend on its build and now and then move a crop."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spawnloader import _vision
from spawnloader._pipelines.engine.steps import Range

_UNITS = 1 << 24  # The number of values that a float32 draw can take.
_CHUNK = 1 << 15  # It fits the cache, and torch starts no threads for it.


class Uniform(NamedTuple):
    fuses: bool
    wraps: bool


@functools.cache
def find_uniform() -> Uniform | None:
    """How this torch computes a uniform draw, or None if it does so in no known way."""
    import torch

    # In the first range a fused multiplication shows, and in the second half of the draws round to the upper bound.
    ranges = [(0.08, 1.0)] * 48 + [(1.0, 1 + 2**-23)] * 24
    units = torch.rand(len(ranges), generator=torch.Generator().manual_seed(1)).tolist()
    generator = torch.Generator().manual_seed(1)
    expected = [torch.empty(1).uniform_(*bounds, generator=generator).item() for bounds in ranges]
    found = np.empty((len(ranges), 1), np.float32)
    for fuses, wraps in itertools.product((True, False), repeat=2):
        math = _vision.TorchMath(fuses, wraps)
        for bounds, unit, out in zip(ranges, units, found, strict=True):
            math.write_uniforms(bounds, int(unit * _UNITS), out)
        if found.ravel().tolist() == expected:
            return Uniform(fuses, wraps)
    return None


def _exp_bits(math: _vision.TorchMath, bounds: Range, first: int, count: int) -> Any:
    import torch

    values = np.empty(count, np.float32)
    math.write_uniforms(bounds, first, values)
    torch.from_numpy(values).exp_()
    return values.view(np.uint32).astype(np.uint8) & 1


@functools.lru_cache(maxsize=4)
def exp_table(uniform: Uniform, bounds: Range) -> Any:
    """The last bit of `exp` for every draw from this range, for a host that has no torch to ask. It takes 2 MB."""
    math = _vision.TorchMath(*uniform)
    return np.concatenate([np.packbits(_exp_bits(math, bounds, first, _CHUNK)) for first in range(0, _UNITS, _CHUNK)])


def exp_reader(math: _vision.TorchMath, tables: Mapping[Range, Any]) -> Callable[[Range, int], bool]:
    def is_odd(bounds: Range, number: int) -> bool:
        if bounds in tables:
            return bool(tables[bounds][number // 8] & (128 >> number % 8))
        return bool(_exp_bits(math, bounds, number, 1)[0])

    return is_odd
