"""The calls that a lazy image has yet to carry out."""

import functools
from typing import Any, NamedTuple

from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import hooks, steps

Size = tuple[int, int]  # Width and height, as Pillow has them.
CHANNELS = {"L": 1, "RGB": 3}  # The modes that native steps take.
PLANES = CHANNELS | {"P": 1}  # Those that steps take which only move pixels.
_MODES = {1: "L", 3: "RGB"}
_SHRINKING = ("resize", "reduce")


class Call(NamedTuple):
    """A method of Pillow's core image, with the mode and the size of its result."""

    name: str
    arguments: tuple[Any, ...] | None  # None if it has only its native form.
    mode: str
    size: Size
    step: Any  # Its native form, or None.

    def by_pillow(self, core: Any) -> Any:
        assert self.arguments is not None
        if self.name != "transform":
            return getattr(core, self.name)(*self.arguments)
        with hooks.suspended():  # The core's own method differs between versions, and needs a second image.
            return vision_internals.image_over(core).transform(*self.arguments).im


@functools.lru_cache(maxsize=256)
def of_program(start: tuple[tuple[Any, ...], ...], mode: str, size: Size) -> tuple[Call, ...]:
    """The calls for what a program's `fixed_start` returns, on an image of this mode and size."""
    calls = []
    for kind, *numbers in start:
        step: Any
        if kind == "Crop":
            name, size, step = "crop", (numbers[3], numbers[2]), steps.Crop(tuple(numbers))
        elif kind == "Scale":
            name, size = "resize", (numbers[1], numbers[0])
            step = steps.Scale(size[::-1], steps.FILTERS[numbers[2]], steps.RESIZERS[numbers[3]])
        else:
            name, mode, step = "convert", _MODES[numbers[0]], steps.Grayscale(numbers[0])
        calls.append(Call(name, None, mode, size, step))
    return tuple(calls)


def worth_keeping(calls: tuple[Call, ...], fixed: int, size: Size) -> int:
    """How many calls from the start give a smaller image that later epochs may ask for again.

    The last `fixed` calls are known to be the same each time. Of the others, that is hoped of the first resizing.
    """
    names = [call.name for call in calls[: len(calls) - fixed]]
    count = next((place for place, name in enumerate(names) if name in _SHRINKING), None)
    if count is None:
        count = len(calls) if fixed else 0
    while count < len(calls) and calls[count].name in _SHRINKING:
        count += 1
    return count if count and calls[count - 1].size[0] * calls[count - 1].size[1] < size[0] * size[1] else 0


def identity(calls: tuple[Call, ...]) -> bytes:
    """Equal for calls that give equal pixels."""
    return repr([call.step or call[:2] for call in calls]).encode()
