"""timm's `RandomResizedCropAndInterpolation`. It draws from Python's `random`, so its own code chooses each box."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

from spawnloader._pipelines.engine import steps


class TimmCrop(NamedTuple):
    """It can only be the first step, since the size of its input must be known before any rendering is drawn."""

    get_params: Callable[[Any, Any, Any], tuple[int, int, int, int]]
    area: steps.Range
    ratio: steps.Range
    scales: tuple[steps.Scale, ...]  # One for each interpolation.
    draws_scale: bool

    def draw(self, image: Any) -> steps.ResizedCrop:
        box = self.get_params(image, self.area, self.ratio)
        return steps.ResizedCrop(box, random.choice(self.scales) if self.draws_scale else self.scales[0])

    def any_draw(self) -> steps.ResizedCrop:
        """One that fits every image, for a program until its first image comes."""
        return steps.ResizedCrop((0, 0, 1, 1), self.scales[0])
