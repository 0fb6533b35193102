"""Reads and sets the generator of OpenCV's current thread, for which it has only `setRNGSeed`.

It multiplies with carry, so two numbers give its state, and each step can be taken backwards as far as the seed.
"""

import sys

from spawnloader._core import errors

_FACTOR = 4164903690
_MODULUS = (_FACTOR << 32) - 1
_WORD = 0xFFFFFFFF
_MOST_STEPS = 1 << 21
# For the states that were read before, the seed and the number of steps from there.
_origins: dict[int, tuple[int, int]] = {_WORD: (0, 0)}


def _draw(count: int) -> list[int]:
    numbers = sys.modules["numpy"].empty(count, "int32")
    # The bounds are floats, because OpenCV reads an int as a C long, which has 32 bits on Windows.
    sys.modules["cv2"].randu(numbers, -(2.0**31), 2.0**31)
    return [int(each) + (1 << 31) for each in numbers[-2:]]


def capture() -> tuple[int, int] | None:
    """The seed and the number of draws since. None if that cannot be found."""
    first, second = _draw(2)
    latest = state = ((((second - first * _FACTOR) & _WORD) << 32 | first) << 32) % _MODULUS
    for steps in range(_MOST_STEPS):
        negative = (state - (1 << 64)) % _MODULUS - _MODULUS  # A negative seed is extended to 64 bits.
        if state in _origins or state < 1 << 31 or negative >= -(1 << 31):
            seed, before = _origins.get(state) or (state if state < 1 << 31 else negative, 0)
            _origins[latest] = seed, before + steps
            apply(_origins[latest])
            return _origins[latest]
        state = (state << 32) % _MODULUS
    errors.warn_once(
        "OpenCV's generator has drawn too many numbers to be carried to workers: seed it in worker_init_fn"
    )
    return None


def apply(state: tuple[int, int] | None) -> None:
    seed, steps = state or (0, 0)
    sys.modules["cv2"].setRNGSeed(seed)
    if steps:
        _draw(steps)
