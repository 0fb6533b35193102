"""Seeding, and the draws whose numbers follow from the generator's words by a simple rule."""

import functools
import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from spawnloader._tensors import values
from spawnloader._tensors.tensor import Tensor, allocate, wrap
from spawnloader._tensors.values import FLOAT, INT64, require

rounding = (False, False)  # The arguments of `TorchMath`, which depend on torch's build.
_UNITS = 1 << 24


@functools.cache
def _vision() -> Any:
    return importlib.import_module("spawnloader._vision")  # Many workers never draw.


class Generator:
    """torch's CPU generator. Native steps draw from it through `begin` and `commit`."""

    def __init__(self, seed: int = 0) -> None:
        self.manual_seed(seed)
        self._drawn_at_begin = 0
        self.device_seeds: dict[str, int] = {}  # The calls that torch must get when it is imported, in order.

    def seed_devices(self, seed: int, function: str = "manual_seed") -> None:
        self.device_seeds.pop(function, None)
        self.device_seeds[function] = seed
        if function == "manual_seed":
            self.manual_seed(seed)

    def manual_seed(self, seed: int) -> None:
        self.seed = seed % 2**64
        self._words: Any = None

    def _started(self) -> Any:
        if self._words is None:
            self._words = _vision().Generator(self.seed)
        return self._words

    def draw(self, out: Any, rule: Callable[[Any], Any]) -> Tensor:
        """Fills the array with what the rule makes of one word for each item."""
        words = self._started().words(out.size)
        out[...] = rule(
            int.from_bytes(words, "little")
            if out.size == 1
            else np.frombuffer(words, np.uint32).astype(INT64).reshape(out.shape)
        )
        return wrap(out)

    def words(self, count: int) -> list[int]:
        return memoryview(self._started().words(count)).cast("I").tolist()

    def begin(self) -> Any:
        """Only the thread that fetches a batch may call it."""
        self._drawn_at_begin = self._started().drawn()
        return self._started().copy()

    def commit(self, generator: Any) -> None:
        # Another thread may have drawn meanwhile, so this draws as many words instead of taking the copy.
        self._started().words(generator.drawn() - self._drawn_at_begin)

    def state(self) -> bytes:
        """The bytes of `torch.get_rng_state()`."""
        return bytes(self._started().state())

    def hand_over(self, torch: Any) -> None:
        """Gives torch's generators the seeds and the state that they would have by now."""
        for function, seed in self.device_seeds.items():
            operator.attrgetter(function)(torch)(seed)
        torch.default_generator.manual_seed(self.seed)
        if self._words is not None:
            torch.default_generator.set_state(torch.frombuffer(bytearray(self.state()), dtype=torch.uint8))


default = Generator()


def seed_devices(name: str, seed: Any) -> None:
    """For the function of torch with this name. Only `manual_seed` also seeds the CPU's generator."""
    require(type(seed) in (*values.INTEGERS, np.uint32, np.uint64) and -(2**63) <= int(seed) < 2**64)
    default.seed_devices(int(seed), name)


def _output(sizes: Any, dtype: Any, options: dict[str, Any]) -> tuple[Any, Generator]:
    generator = options.pop("generator", None) or default
    values.check_options(**options)
    shape = values.integers(sizes)
    require(min(shape, default=0) >= 0 and type(generator) is Generator)
    return allocate(shape, dtype), generator


def rand(*sizes: Any, dtype: Any = None, **options: Any) -> Tensor:
    require(values.numpy_dtype(dtype, FLOAT) == FLOAT)
    out, generator = _output(sizes, FLOAT, options)
    return generator.draw(out, lambda word: word % _UNITS / _UNITS)


def randint(*args: Any, dtype: Any = None, **options: Any) -> Tensor:
    require("low" not in options or (not args and "high" in options))
    *bounds, size = [*args, *(options.pop(name) for name in ("low", "high", "size") if name in options)]
    low, high = map(values.integer, bounds if len(bounds) == 2 else (0, *bounds))
    # For a larger range, some versions take two words for a number.
    require(0 < high - low < 2**28 and type(size) in (tuple, list, values.Size))
    require(values.numpy_dtype(dtype, INT64) == INT64)
    out, generator = _output([size], INT64, options)
    return generator.draw(out, lambda word: word % (high - low) + low)


def randperm(n: Any, **options: Any) -> Tensor:
    out, generator = _output([values.integer(n)], INT64, options)
    require(n < 2**24)
    order = list(range(n))
    for place, word in enumerate(generator.words(max(len(order) - 1, 0))):
        other = place + word % (len(order) - place)
        order[place], order[other] = order[other], order[place]
    out[...] = order
    return wrap(out)


def uniform_(self: Tensor, low: Any = 0.0, high: Any = 1.0, /, *, generator: Any = None) -> Tensor:
    array, bounds = self._array, (float(values.number(low, FLOAT)), float(values.number(high, FLOAT)))
    require(array.dtype == FLOAT and array.flags.c_contiguous and array.size <= 15)
    require(low <= high and math.isfinite(low) and math.isfinite(high) and abs(low) + abs(high) < 1e30)
    arithmetic, flat = _vision().TorchMath(*rounding), array.reshape(-1)
    for place, word in enumerate((generator or default).words(array.size)):
        arithmetic.write_uniforms(bounds, word % _UNITS, flat[place : place + 1])
    return self
