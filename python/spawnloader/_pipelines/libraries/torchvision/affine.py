"""`RandomRotation`, `RandomAffine` and `RandomPerspective` of a Pillow image."""

import dataclasses
from typing import Any

from spawnloader import _vision
from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import steps
from spawnloader._pipelines.engine.chosen import Chosen
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import PILLOW
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments

_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))  # Clockwise from the top left.


def _about_the_centre(draft: Draft, transform: Any, v2: bool) -> tuple[steps.Range, steps.Affine]:
    for key in ("center", "expand"):
        if (value := getattr(transform, key, None)) is not None and value is not False:
            raise arguments.unusual(key, value)
    return arguments.bounds("degrees", transform.degrees, -1e6), arguments.blank_affine(transform, v2, draft.channels)


@translates("RandomRotation")
def _rotation(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    return draft.with_steps(steps.RandomRotation(*_about_the_centre(draft, transform, v2)))


@translates("RandomAffine")
def _affine(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    degrees, blank = _about_the_centre(draft, transform, v2)
    translate, scale, shear = transform.translate, transform.scale, transform.shear
    if translate is not None:
        across, down = (arguments.bounds("translate", (0, each), 0, 1)[1] for each in translate)
        translate = across, down
    shears = [] if shear is None else [shear[:2], shear[2:]] if len(shear) == 4 else [shear]
    shear_x, shear_y, *_ = *(arguments.bounds("shear", each, -1e6) for each in shears), None, None
    scale = None if scale is None else arguments.bounds("scale", scale)
    return draft.with_steps(steps.RandomAffine(degrees, translate, scale, shear_x, shear_y, blank, v2))


@dataclasses.dataclass
class _Perspective(Chosen):
    """torch solves for the coefficients, since their last bits come from its LAPACK."""

    distortion: float
    blank: steps.Affine

    def choose(self, size: steps.Size, generator: _vision.Generator) -> list[Any]:
        def draw(length: int, is_far: int) -> int:
            bound = int(self.distortion * (length // 2)) + 1
            return (length - bound if is_far else 0) + generator.below(bound)

        height, width = size
        starts = [[right * (width - 1), low * (height - 1)] for right, low in _CORNERS]
        ends = [[draw(width, right), draw(height, low)] for right, low in _CORNERS]
        *matrix, along_x, along_y = vision_internals.perspective_coefficients(starts, ends)
        return [steps.Warp(self.blank._replace(matrix=tuple(matrix)), size, (along_x, along_y))]


@translates("RandomPerspective")
def _perspective(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    _, distortion = arguments.bounds("distortion_scale", (0, transform.distortion_scale), 0, 1)
    step = _Perspective(distortion, arguments.blank_affine(transform, v2, draft.channels))
    return draft.with_steps(arguments.maybe(transform), step)
