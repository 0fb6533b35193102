"""The steps and the table that some transforms have been turned into so far."""

from typing import Any, NamedTuple

import numpy as np
import torch

from spawnloader import _native, _vision
from spawnloader._pipelines.engine import image_types, rounding, steps, unchanged
from spawnloader._pipelines.engine.image_types import ARRAY, PILLOW, ImageType
from spawnloader._pipelines.engine.recipe import ITEMS, Recipe, Unsupported
from spawnloader._pipelines.engine.steps import Size


class Draft(NamedTuple):
    form: str
    channels: int
    steps: tuple[Any, ...] = ()
    # Once there is a tensor: what the values 0 to 255 have become, followed by the value of each erasure.
    values: Any = None
    code: tuple[unchanged.Code, ...] = ()  # It tells the classes' code from other code, for remembering probes.

    @classmethod
    def of(cls, kind: ImageType, code: unchanged.Code) -> "Draft":
        if kind.form in (PILLOW, ARRAY):
            return cls(kind.form, kind.channels, code=(code,))
        return cls(kind.form, kind.channels, (steps.BecomeTensor(),), ramp(kind), (code,))

    def with_steps(self, *more: Any) -> "Draft":
        return self._replace(steps=self.steps + more)

    def has_bytes(self) -> bool:
        """Whether the image still has its 8-bit values."""
        return self.values is None or bytes_of(self.values) == bytes(range(256)) * self.channels

    def keeps_black(self) -> bool:
        return self.values is None or not any(bytes_of(self.values[:, :, 0]))

    def usual_size(self) -> Size | None:
        """The size that its steps give, if that seems to depend on neither the image nor the draws."""
        recipe = self.recipe()
        program, generator = recipe.program(), _vision.Generator(0)
        with recipe.on_trial():
            shapes = {program.draw((3, *size), 2**40, generator) for size in [(2200, 2150), (1301, 3001)] * 8} - {None}
        return shape[1:] if len(shapes) == 1 and (shape := shapes.pop()) else None

    def recipe(self) -> Recipe:
        if (uniform := rounding.find_uniform()) is None:
            raise Unsupported("this torch draws random numbers in an unknown way")
        if self.values is None:
            return Recipe(self.steps, bytes(range(256)) * self.channels, ITEMS["uint8"], uniform)
        erasures = iter(range(256, self.values.shape[2]))
        finished = tuple(
            step._replace(value=bytes_of(self.values[:, :, next(erasures)])) if isinstance(step, steps.Erase) else step
            for step in self.steps
        )
        item = ITEMS[str(self.values.dtype).removeprefix("torch.")]
        return Recipe(finished, bytes_of(self.values[:, :, :256]), item, uniform)


def ramp(kind: ImageType) -> Any:
    """An image of one row, with the values 0 to 255."""
    return image_types.make(kind, np.arange(256, dtype=np.uint8).repeat(kind.channels).reshape(1, 256, kind.channels))


def bytes_of(tensor: Any) -> bytes:
    return bytes(_native.bytes_of(tensor.as_subclass(torch.Tensor).contiguous()))
