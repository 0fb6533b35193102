"""Reads the arguments of torchvision's transforms. Each function raises `Unsupported` for an unusual one."""

import math
from typing import Any

import torch

from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.engine.steps import PILLOW_FILTERS, Affine, Colour, Maybe, Range, Size

_LONGEST = 1 << 20
# Pillow's numbers for the filters are accepted too.
_FILTERS: dict[str | int, str] = {**dict(enumerate(PILLOW_FILTERS)), "nearest-exact": "nearest"}
_FILTERS |= {name: name for name in _FILTERS.values()}


def unusual(name: str, value: Any) -> Unsupported:
    return Unsupported(f"{name}={value!r} is not supported")


def length(name: str, value: Any, least: int = 1) -> int:
    if type(value) is not int or not least <= value <= _LONGEST:
        raise unusual(name, value)
    return value


def lengths(name: str, value: Any, counts: tuple[int, ...], least: int = 1) -> list[int]:
    values = value if type(value) in (list, tuple) else [value]
    if len(values) not in counts:
        raise unusual(name, value)
    return [length(name, each, least) for each in values]


def size(value: Any) -> Size:
    height, width = lengths("size", value, (2,))
    return height, width


def number(name: str, value: Any) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise unusual(name, value)
    return float(value)


def bounds(name: str, value: Any, least: float = 0, most: float = 1e6) -> Range:
    if type(value) not in (list, tuple) or len(value) != 2:
        raise unusual(name, value)
    low, high = (number(name, each) for each in value)
    if not least <= low <= high <= most:
        raise unusual(name, value)
    return low, high


def log_ratio(transform: Any, v2: bool) -> Range:
    bounds("ratio", transform.ratio, 1e-6)
    logs = vision_internals.v2_log_ratio(transform) if v2 else torch.log(torch.tensor(transform.ratio))
    return bounds("ratio", logs.tolist(), -14, 14)


def maybe(transform: Any) -> Maybe:
    return Maybe(number("p", transform.p), 1)


def interpolation(mode: Any) -> str:
    value = getattr(mode, "value", mode)
    if type(value) not in (str, int) or value not in _FILTERS:
        raise unusual("interpolation", value)
    return _FILTERS[value]


def blank_affine(transform: Any, v2: bool, channels: int) -> Affine:
    """The transform's filter and fill, with a matrix that moves nothing."""
    if (name := interpolation(transform.interpolation)) not in ("nearest", "bilinear", "bicubic"):
        raise unusual("interpolation", name)
    return Affine((1.0, 0.0, 0.0, 0.0, 1.0, 0.0), name, fill(transform, v2, channels, True))


def fill(transform: Any, v2: bool, channels: int, allows_colours: bool) -> Colour:
    if v2 and list(vision_internals.v2_fill(transform)) != ["others"]:
        raise unusual("fill", transform.fill)
    value = vision_internals.v2_fill(transform)["others"] if v2 else transform.fill
    values = value if type(value) in (list, tuple) and allows_colours else [0 if value is None else value]
    if len(values) not in (1, channels) or not all(0 <= number("fill", each) <= 255 for each in values):
        raise unusual("fill", value)
    return tuple(int(each) for each in [*values] * 3)[:3]


def padding(value: Any) -> list[int]:
    """Left, top, right and bottom."""
    return (lengths("padding", value, (1, 2, 4), 0) * 4)[:4]
