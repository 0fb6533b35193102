"""Translates `TrivialAugmentWide` and `RandAugment`, with the strengths that the user's torchvision computes."""

import math
from typing import Any

from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import steps
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import PILLOW
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments

_ENHANCEMENTS = {"Brightness": "brightness", "Color": "saturation", "Contrast": "contrast", "Sharpness": "sharpness"}
# RandAugment's translations are a share of the image's side. With a power of two, dividing by it again is exact.
_SIDE = 1024


@translates("TrivialAugmentWide", "RandAugment")
def _augment(draft: Draft, transform: Any, v2: bool) -> Draft | None:
    if draft.form != PILLOW:
        return None
    is_trivial = type(transform).__name__ == "TrivialAugmentWide"
    bins = arguments.length("num_magnitude_bins", transform.num_magnitude_bins, 2)
    if not is_trivial and arguments.length("magnitude", transform.magnitude, 0) >= bins:
        raise arguments.unusual("magnitude", transform.magnitude)
    blank = arguments.blank_affine(transform, v2, draft.channels)
    effects = []
    for name, (strengths, signed) in vision_internals.augmentation_space(transform, v2, _SIDE).items():
        values = [0.0] if strengths is None else [float(each) for each in strengths.tolist()]
        if strengths is not None and not is_trivial:
            values = [values[transform.magnitude]]
        positive, negative = (
            tuple(_effect(name, sign * value, blank, v2, is_trivial) for value in values) if is_used else ()
            for sign, is_used in ((1, True), (-1, signed))
        )
        effects.append(steps.Effect(positive, negative, is_trivial and strengths is not None))
    rounds = 1 if is_trivial else arguments.length("num_ops", transform.num_ops, 0)
    return draft.with_steps(*[steps.Augment(tuple(effects), v2)] * rounds)


def _effect(name: str, strength: float, blank: steps.Affine, v2: bool, is_trivial: bool) -> Any:
    if name in _ENHANCEMENTS:
        return steps.Enhance(_ENHANCEMENTS[name], 1.0 + strength)
    match name:
        case "Identity":
            return None
        case "ShearX" | "ShearY":
            angle = math.degrees(math.atan(strength))
            matrix = vision_internals.inverse_shear_matrix([angle, 0.0] if name == "ShearX" else [0.0, angle])
            return blank._replace(matrix=tuple(matrix))
        case "TranslateX" | "TranslateY" if not is_trivial:
            return steps.Translate(strength / _SIDE, name == "TranslateX", blank)
        case "TranslateX" | "TranslateY":
            across, down = (-int(strength), 0) if name == "TranslateX" else (0, -int(strength))
            return blank._replace(matrix=(1.0, 0.0, across, 0.0, 1.0, down))
        case "Rotate":
            return rotation(strength, blank)
        case "Posterize":
            return steps.Tone("posterize", int(strength))
        case "Solarize":
            return steps.Tone("solarize", 255.0 * strength if v2 else strength)
        case "AutoContrast" | "Equalize":
            return steps.Tone(name.lower())
    raise Unsupported(f"its effect {name} is not supported")


def rotation(degrees: float, blank: steps.Affine) -> steps.Rotate | None:
    if degrees % 360 == 0:
        return None
    angle = -math.radians(degrees % 360.0)
    cosine, sine = round(math.cos(angle), 15), round(math.sin(angle), 15)  # Pillow rounds them so.
    return steps.Rotate(blank._replace(matrix=(cosine, sine, 0.0, -sine, cosine, 0.0)))
