"""Checks the extension's resizing and decoding against the user's Pillow and torch, once in each process."""

import functools
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from spawnloader import _vision
from spawnloader._core.errors import PerformanceWarning, warn_once
from spawnloader._pipelines.engine import files, hooks, rounding, steps
from spawnloader._pipelines.engine.recipe import ITEMS, Recipe, Unsupported

# From 61 x 47 these shrink and grow each axis. The last three are on both sides of Pillow's choice of the first pass.
_SIZES = ((23, 19), (75, 58), (70, 11), (9, 50), (40, 37), (41, 37))
# Pillow has code of its own for a scaling, for any other affine transform, and for a perspective.
_WARPS = ((0.9, 0, -1.3, 0, 1.1, -2.6), (0.87, 0.31, -9.2, -0.29, 0.93, 4.4), (1.1, 0.2, -5, 0.1, 1.2, -7, 2e-3, -1e-3))


@functools.lru_cache(maxsize=8)
def noise(height: int, width: int, channels: int) -> Any:
    """Pixels by row, column and channel. It avoids `numpy.random`, which takes longer to import than all probes."""
    mixed = np.arange(height * width * channels, dtype=np.uint32) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B)
    return (mixed >> 24).astype(np.uint8).reshape(height, width, channels)


def differs(what: str) -> Unsupported:
    warn_once(
        f"the native form of {what} gives other results than the installed libraries, so it runs in Python, which is "
        "slower. A newer spawnloader may know these versions",
        PerformanceWarning,
    )
    return Unsupported("its native form gives other results than the installed libraries")


def run_step(step: Any, source: Any, shape: tuple[int, int, int]) -> bytes | None:
    channels = step.channels if isinstance(step, steps.Grayscale) else shape[0]
    recipe = Recipe((step,), bytes(range(256)) * channels, ITEMS["uint8"], rounding.Uniform(True, True))
    program = recipe.program()
    if (result := program.draw(shape, 1 << 20, _vision.Generator(0))) is None:
        return None
    out = bytearray(result[0] * result[1] * result[2])
    return None if program.render(source, out, True, (), 0) is None else bytes(out)


def _resizes_like(resize: Callable[[steps.Size], bytes], name: str, resizer: str) -> bool:
    source = noise(61, 47, 3).transpose(2, 0, 1)
    return all(run_step(steps.Scale(size, name, resizer), source, source.shape) == resize(size) for size in _SIZES)


def _picture(channels: int) -> Any:
    return Image.frombytes({1: "L", 3: "RGB", 4: "RGBA"}[channels], (47, 61), noise(61, 47, channels).tobytes())


@functools.cache
@hooks.suspended()
def _find_pillow_resizer(name: str) -> str:
    image = _picture(3)

    def resize(size: steps.Size) -> bytes:
        return bytes(image.resize(size[::-1], getattr(Image.Resampling, name.upper())).tobytes())

    return next(
        (each for each in ("pillow_cheaper_first", "pillow_rows_first") if _resizes_like(resize, name, each)), ""
    )


def pillow_resizer(name: str) -> str:
    if not (resizer := _find_pillow_resizer(name)):
        raise differs(f"Pillow's {name} resizing")
    return resizer


@functools.cache
def known_pillow_resizer(name: str) -> str:
    """Like `pillow_resizer`, but it returns "" in place of raising."""
    try:
        return pillow_resizer(name)
    except Unsupported:
        return ""


@functools.cache
@hooks.suspended()
def greys_like_pillow() -> bool:
    source = noise(61, 47, 3).transpose(2, 0, 1)
    if not (agrees := run_step(steps.Grayscale(1), source, source.shape) == _picture(3).convert("L").tobytes()):
        differs("Pillow's conversion to grey")
    return bool(agrees)


@functools.cache
@hooks.suspended()
def warps_like_pillow(number: int) -> bool:
    """For the filter that has this number in Pillow."""
    source, fill = noise(61, 47, 3).transpose(2, 0, 1), (7, 8, 9)
    for data in _WARPS:
        method = Image.Transform.AFFINE if len(data) == 6 else Image.Transform.PERSPECTIVE
        step = steps.Warp(steps.Affine(data[:6], steps.PILLOW_FILTERS[number], fill), (70, 55), data[6:] or None)
        expected = _picture(3).transform((55, 70), method, data, number, fillcolor=fill)
        if run_step(step, source, source.shape) != expected.tobytes():
            differs("Pillow's transform")
            return False
    return True


@functools.cache
def _torch_agrees(name: str) -> bool:
    from torchvision.transforms.v2 import InterpolationMode, functional

    from spawnloader._pipelines.engine import image_types

    def resize(size: steps.Size) -> bytes:
        image = image_types.make(image_types.ImageType(image_types.TENSOR, 3, size[0] % 2 == 0), noise(61, 47, 3))
        resized = functional.resize(image, list(size), InterpolationMode(name), antialias=True)
        return bytes(resized.permute(1, 2, 0).numpy().tobytes())

    return _resizes_like(resize, name, "torch")


def torch_resizer(name: str) -> str:
    if not _torch_agrees(name):
        raise Unsupported("on this processor, torchvision resizes uint8 tensors by way of floats")
    return "torch"


@functools.cache
@hooks.suspended()
def decodes_png_like_pillow() -> bool:
    for channels in (1, 3, 4):
        image, file = _picture(channels), io.BytesIO()
        image.save(file, "PNG", compress_level=1)
        if _vision.decode_png(file.getvalue(), channels, 61, 47) != image.tobytes():
            differs("PNG decoding")
            return False
    return True


@functools.cache
@hooks.suspended()
def _decodes_like_pillow() -> bool:
    for channels, subsampling, progressive in ((3, 0, False), (3, 1, True), (3, 2, False), (1, 0, False)):
        file = io.BytesIO()
        image = _picture(channels)
        image.save(file, "JPEG", quality=80, subsampling=subsampling, progressive=progressive)
        jpeg = _vision.open_jpeg(file.getvalue(), files.most_pixels())
        expected = Image.open(file).crop((19, 20, 28, 41)).tobytes()
        if jpeg is None or run_step(steps.CenterCrop((21, 9), False), jpeg, jpeg.shape) != expected:
            return False
    return True


def check_decoding() -> None:
    """Raises `Unsupported` if Pillow must decode all files."""
    if not _vision.jpeg_has_simd():
        warn_once(
            "this build's libjpeg-turbo lacks its SIMD code, so Pillow decodes all JPEG files, which is slower. "
            "Install NASM, and then spawnloader again",
            PerformanceWarning,
        )
        raise Unsupported("this build's libjpeg-turbo lacks its SIMD code")
    if files.most_pixels() < 61 * 47:
        raise Unsupported("MAX_IMAGE_PIXELS is too low for the probes")
    if not _decodes_like_pillow():
        raise differs("JPEG decoding")
