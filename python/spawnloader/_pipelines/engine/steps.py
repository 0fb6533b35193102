"""Transforms as plain data, which the extension reads by name. vision/steps/steps.hpp explains the fields."""

from typing import Any, NamedTuple

Size = tuple[int, int]  # Height, width.
Range = tuple[float, float]
Colour = tuple[int, ...]

# In the order of the extension's enumerations.
FILTERS = ("nearest", "bilinear", "bicubic", "box", "hamming", "lanczos")
RESIZERS = ("pillow_rows_first", "pillow_cheaper_first", "torch")
PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # By Pillow's numbers.


class Maybe(NamedTuple):
    probability: float
    steps: int  # How many of the following steps it governs.
    inclusive: bool = False


class Crop(NamedTuple):
    box: tuple[int, ...]  # Top, left, height, width.


class Pad(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int
    mode: str
    fill: Colour


class Scale(NamedTuple):
    size: Size
    filter: str
    resizer: str


class ScaleShortSide(NamedTuple):
    length: int
    longest: int
    filter: str
    resizer: str


class CenterCrop(NamedTuple):
    size: Size
    may_pad: bool


class RandomCrop(NamedTuple):
    size: Size
    pad: Pad
    pad_if_needed: bool
    v2: bool


class RandomResizedCrop(NamedTuple):
    area: Range
    log_ratio: Range
    ratio: Range
    scale: Scale


class Flip(NamedTuple):
    horizontal: bool


class Grayscale(NamedTuple):
    channels: int


class ColorJitter(NamedTuple):
    ranges: tuple[Range | None, ...]


class Enhance(NamedTuple):
    kind: str
    factor: float


class Tone(NamedTuple):
    kind: str
    amount: float = 0


class Affine(NamedTuple):
    matrix: tuple[float, ...]
    filter: str
    fill: Colour


class Warp(NamedTuple):
    affine: Affine
    size: Size
    perspective: tuple[float, ...] | None


class Blur(NamedTuple):
    window: Size
    weights: bytes  # Of float32.


class Rotate(NamedTuple):
    affine: Affine


class Translate(NamedTuple):
    share: float
    horizontal: bool
    affine: Affine


class RandomRotation(NamedTuple):
    degrees: Range
    affine: Affine


class RandomAffine(NamedTuple):
    degrees: Range
    translate: tuple[float, float] | None
    scale: Range | None
    shear_x: Range | None
    shear_y: Range | None
    affine: Affine
    v2: bool


class Effect(NamedTuple):
    positive: tuple[Any, ...]
    negative: tuple[Any, ...]
    draws_strength: bool


class Augment(NamedTuple):
    effects: tuple[Effect, ...]
    v2: bool


class BecomeTensor(NamedTuple):
    pass


class Erase(NamedTuple):
    area: Range
    log_ratio: Range
    value: bytes


RANDOM = (Maybe, RandomCrop, RandomResizedCrop, ColorJitter, RandomRotation, RandomAffine, Augment, Erase)
