"""timm's transforms."""

from typing import Any

from spawnloader._pipelines.engine import library_probes, steps
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import PILLOW
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.engine.timm_crop import TimmCrop
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments, values

_PACKAGE = "timm.data."

# For anything but a tensor, these do the same as torchvision's.
translates("MaybeToTensor", "MaybePILToTensor", package=_PACKAGE)(values.to_tensor)


@translates("RandomResizedCropAndInterpolation", package=_PACKAGE)
def _crop(draft: Draft, transform: Any, v2: bool) -> Draft:
    if draft.form != PILLOW or draft.steps:
        raise Unsupported("it has a native form only as the first step for a Pillow image")
    draws_scale = isinstance(transform.interpolation, tuple | list)
    names = map(arguments.interpolation, transform.interpolation if draws_scale else [transform.interpolation])
    size = arguments.size(transform.size)
    scales = tuple(steps.Scale(size, name, library_probes.pillow_resizer(name)) for name in names)
    area, ratio = arguments.bounds("scale", transform.scale), arguments.bounds("ratio", transform.ratio, 1e-6)
    if not scales:
        raise arguments.unusual("interpolation", transform.interpolation)
    return draft.with_steps(TimmCrop(transform.get_params, area, ratio, scales, draws_scale))
