"""Sorts the values that reach a transform into the types of 8-bit image that native steps take."""

import sys
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFile

from spawnloader._compat import vision_internals

PILLOW, TENSOR, TV_IMAGE, ARRAY = "a Pillow image", "a tensor", "a tv_tensors.Image", "an array"
MODES = {1: "L", 3: "RGB"}
_CORE = vision_internals.core_attribute()
_CHANNELS = {"L": 1, "RGB": 3}


class ImageType(NamedTuple):
    form: str
    channels: int
    interleaved: bool = False  # For a tensor, whether its channels are innermost in memory.


def tv_image_type() -> Any:
    return getattr(sys.modules.get("torchvision.tv_tensors"), "Image", None)


def strides_of(shape: tuple[int, ...], interleaved: bool) -> tuple[int, int, int]:
    channels, height, width = shape
    return (1, width * channels, channels) if interleaved else (height * width, width, 1)


def layout_of(tensor: Any) -> bool | None:
    """Whether the tensor is interleaved, or None if it has the strides of neither layout."""
    shape, strides = tuple(tensor.shape), tensor.stride()
    return next((each for each in (False, True) if strides == strides_of(shape, each)), None)


def type_of(value: Any) -> ImageType | None:
    cls = type(value)
    if cls is Image.Image or (isinstance(value, ImageFile.ImageFile) and cls.__module__.startswith("PIL.")):
        # Pillow converts the transparent colour along with the pixels.
        is_plain = value.mode in _CHANNELS and "transparency" not in value.info
        # Loading a file may raise, and only the original transform knows which numbers are drawn before that.
        is_plain = is_plain and (cls is Image.Image or not (value.tile or vars(value).get(_CORE, 0) is None))
        return ImageType(PILLOW, _CHANNELS[value.mode]) if is_plain else None
    if cls is np.ndarray:
        is_plain = value.dtype == np.uint8 and value.flags.c_contiguous and value.flags.writeable
        is_image = value.ndim == 2 or (value.ndim == 3 and value.shape[2] in MODES)
        return ImageType(ARRAY, value.shape[2] if value.ndim == 3 else 1) if is_plain and is_image else None
    if (torch := sys.modules.get("torch")) is None:
        return None
    if cls is torch.Tensor or cls is tv_image_type():
        from spawnloader._compat import torch_internals

        plain = value if cls is torch.Tensor else value.as_subclass(torch.Tensor)
        if plain.dtype is not torch.uint8 or not torch_internals.is_plain(plain) or plain.ndim != 3:
            return None
        if len(plain) in MODES and not plain.is_neg() and (layout := layout_of(plain)) is not None:
            return ImageType(TENSOR if cls is torch.Tensor else TV_IMAGE, len(plain), layout)
    return None


def make(kind: ImageType, pixels: Any) -> Any:
    """A value of this kind from an array by row, column and channel."""
    if kind.form == ARRAY:
        return pixels.copy()
    if kind.form == PILLOW:
        return Image.frombytes(MODES[kind.channels], pixels.shape[1::-1], pixels.tobytes())
    import torch

    shape = (kind.channels, *pixels.shape[:2])
    tensor = torch.empty_strided(shape, strides_of(shape, kind.interleaved), dtype=torch.uint8)
    tensor.copy_(torch.from_numpy(pixels).permute(2, 0, 1))
    return tensor if kind.form == TENSOR else tensor.as_subclass(tv_image_type())
