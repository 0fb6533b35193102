"""The transforms that change an image's type, or map each value by itself, so that torch can compute their table."""

from typing import Any

import torch

from spawnloader._pipelines.engine import image_types, steps
from spawnloader._pipelines.engine.draft import Draft, ramp
from spawnloader._pipelines.engine.image_types import ARRAY, PILLOW, TENSOR, TV_IMAGE, ImageType
from spawnloader._pipelines.engine.recipe import ITEMS, Unsupported
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments


@translates("Identity", may_follow_erasing=True)
def _identity(draft: Draft, transform: Any, v2: bool) -> Draft:
    return draft


@translates("ToPILImage")
def _to_pillow(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    return draft._replace(form=PILLOW) if draft.form == ARRAY and transform.mode is None else None


@translates("ToTensor", "PILToTensor")
def to_tensor(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.values is not None:
        return None
    return _with_values(draft, transform(ramp(ImageType(draft.form, draft.channels)))).with_steps(steps.BecomeTensor())


@translates("ToDtype", "ConvertImageDtype", "ToPureTensor", may_follow_erasing=True)
def _pointwise(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    return None if draft.values is None else _with_values(draft, transform(draft.values.clone()))


@translates("ToImage", may_follow_erasing=True)
def _to_image(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    return to_tensor(draft, transform, v2) or _pointwise(draft, transform, v2)


@translates("Normalize", may_follow_erasing=True)
def _normalize(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    for value in (transform.mean, transform.std):
        if isinstance(value, torch.Tensor) and value.is_shared():
            raise Unsupported("another process may change its mean or std")
        if (shape := torch.as_tensor(value).shape)[1:] not in ((), (1, 1)):
            raise Unsupported(f"its mean or std has the shape {tuple(shape)}")
    return _pointwise(draft, transform, v2)


@translates("RandomErasing", may_follow_erasing=True)
def _erasing(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.values is None:
        return None
    if transform.value is None or isinstance(transform.value, str):
        raise arguments.unusual("value", "random")
    if transform.inplace and draft.values.dtype is torch.uint8:
        raise Unsupported("it writes to its input")
    given = transform.value if type(transform.value) in (list, tuple) else [transform.value]
    plain = draft.values.as_subclass(torch.Tensor)
    values = torch.cat([plain, plain[:, :, :1]], 2)
    values[:, :, -1:] = torch.tensor([arguments.number("value", each) for each in given])[:, None, None]
    erase = steps.Erase(arguments.bounds("scale", transform.scale), arguments.log_ratio(transform, v2), b"")
    return draft._replace(values=values.as_subclass(type(draft.values))).with_steps(arguments.maybe(transform), erase)


def _with_values(draft: Draft, values: Any) -> Draft:
    shape = (draft.channels, 1, 256) if draft.values is None else draft.values.shape
    if type(values) not in (torch.Tensor, image_types.tv_image_type()) or values.shape != shape or values.requires_grad:
        raise Unsupported("it changes the shape or the type of the image")
    if values.dtype.is_complex or values.dtype is torch.bool or str(values.dtype).removeprefix("torch.") not in ITEMS:
        raise arguments.unusual("dtype", values.dtype)
    return draft._replace(form=TENSOR if type(values) is torch.Tensor else TV_IMAGE, values=values)
