"""The transforms that flip, crop, pad and resize a Pillow image or a tensor."""

from collections.abc import Callable
from typing import Any

import torch

from spawnloader._pipelines.engine import library_probes, steps
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import ARRAY, PILLOW
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments

_PAD_MODES = ("constant", "edge", "reflect", "symmetric")
_MakeSteps = Callable[[Draft, Any, bool], list[Any]]


def _moves_pixels(*names: str) -> Callable[[_MakeSteps], _MakeSteps]:
    def add(make: _MakeSteps) -> _MakeSteps:
        @translates(*names)
        def translate(draft: Draft, transform: Any, v2: bool) -> Draft | None:
            return None if draft.form == ARRAY else draft.with_steps(*make(draft, transform, v2))

        return make

    return add


@_moves_pixels("RandomHorizontalFlip", "RandomVerticalFlip")
def _flip(draft: Draft, transform: Any, v2: bool) -> list[Any]:
    return [arguments.maybe(transform), steps.Flip(type(transform).__name__ == "RandomHorizontalFlip")]


@_moves_pixels("CenterCrop")
def _center_crop(draft: Draft, transform: Any, v2: bool) -> list[Any]:
    return [steps.CenterCrop(arguments.size(transform.size), draft.keeps_black())]


@_moves_pixels("Pad")
def _padding(draft: Draft, transform: Any, v2: bool) -> list[Any]:
    return [_pad(draft, transform, v2, arguments.padding(transform.padding))]


@_moves_pixels("RandomResizedCrop")
def _random_resized_crop(draft: Draft, transform: Any, v2: bool) -> list[Any]:
    scale = steps.Scale(arguments.size(transform.size), *_resizing(draft, transform, v2))
    area, ratio = arguments.bounds("scale", transform.scale), arguments.bounds("ratio", transform.ratio)
    return [steps.RandomResizedCrop(area, arguments.log_ratio(transform, v2), ratio, scale)]


@_moves_pixels("Resize")
def _resize(draft: Draft, transform: Any, v2: bool) -> list[Any]:
    size, longest = arguments.lengths("size", transform.size, (1, 2)), transform.max_size
    if len(size) == 2 and longest is None:
        return [steps.Scale((size[0], size[1]), *_resizing(draft, transform, v2))]
    if len(size) == 2:
        raise arguments.unusual("max_size", longest)
    longest = 0 if longest is None else arguments.length("max_size", longest, size[0] + 1)
    return [steps.ScaleShortSide(size[0], longest, *_resizing(draft, transform, v2))]


def _pad(draft: Draft, transform: Any, v2: bool, sides: list[int], is_used: bool = True) -> steps.Pad:
    if (mode := transform.padding_mode) not in _PAD_MODES:
        raise arguments.unusual("padding_mode", mode)
    fill = arguments.fill(transform, v2, draft.channels, draft.form == PILLOW)
    if is_used and mode == "constant" and not draft.has_bytes() and (transform.fill or not draft.keeps_black()):
        raise Unsupported("it pads with a value that no 8-bit value becomes")
    left, top, right, bottom = sides
    return steps.Pad(left, top, right, bottom, mode, fill)


def _resizing(draft: Draft, transform: Any, v2: bool) -> tuple[str, str]:
    """The filter and the resizer."""
    name = arguments.interpolation(transform.interpolation)
    if transform.antialias is False or (draft.form != PILLOW and transform.antialias is not True):
        raise arguments.unusual("antialias", transform.antialias)
    if draft.form == PILLOW:
        return name, library_probes.pillow_resizer(name)
    if not (v2 and name in ("bilinear", "bicubic") and draft.has_bytes() and draft.values.dtype is torch.uint8):
        raise Unsupported("of tensors, only v2's bilinear and bicubic resizing of uint8 has a native form")
    return name, library_probes.torch_resizer(name)


@_moves_pixels("RandomCrop")
def _random_crop(draft: Draft, transform: Any, v2: bool) -> list[Any]:
    size, if_needed = arguments.size(transform.size), bool(transform.pad_if_needed)
    crop = steps.RandomCrop(size, _pad(draft, transform, v2, [0] * 4, if_needed), if_needed, v2)
    if transform.padding is None:
        return [crop]
    if not v2:
        return [_pad(draft, transform, v2, arguments.padding(transform.padding)), crop]
    left, right, top, bottom = arguments.lengths("padding", transform.padding, (4,), 0)
    return [crop._replace(pad=_pad(draft, transform, v2, [left, top, right, bottom]))]
