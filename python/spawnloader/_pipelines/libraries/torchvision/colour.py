"""The transforms that change the colours of a Pillow image."""

from typing import Any

from spawnloader._pipelines.engine import image_types, steps
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import PILLOW
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments

_JITTER_LIMITS = {"brightness": (0, 1e3), "contrast": (0, 1e3), "saturation": (0, 1e3), "hue": (-0.5, 0.5)}


@translates("Grayscale")
def _grayscale(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW or transform.num_output_channels not in image_types.MODES:
        return None
    channels = int(transform.num_output_channels)
    return draft._replace(channels=channels).with_steps(steps.Grayscale(channels))


@translates("RandomGrayscale")
def _random_grayscale(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    return draft.with_steps(arguments.maybe(transform), steps.Grayscale(draft.channels))


@translates("RGB")
def _rgb(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    return draft if (draft.form, draft.channels) == (PILLOW, 3) else None


@translates("ColorJitter")
def _jitter(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    ranges = (
        None if (value := getattr(transform, key)) is None else arguments.bounds(key, value, *limits)
        for key, limits in _JITTER_LIMITS.items()
    )
    return draft.with_steps(steps.ColorJitter(tuple(ranges)))
