"""`RandomRotation`, `RandomAffine` and `RandomPerspective` of a Pillow image."""

from typing import Any

from spawnloader._pipelines.engine import steps
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import PILLOW
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments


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


@translates("RandomPerspective")
def _perspective(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    raise Unsupported("torch solves for its coefficients. Its pixels are computed natively")
