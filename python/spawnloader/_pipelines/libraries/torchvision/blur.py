"""`GaussianBlur` and the convolution of `gaussian_blur`. torch computes the weights, for the last bits of its `exp`.

The extension adds up each pixel's terms row by row, with fused multiplications, as oneDNN does. torch chooses its
method by the shapes and the processor, so each combination is first compared with torch on noise.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from spawnloader import _native, _vision
from spawnloader._compat import torch_internals, vision_internals
from spawnloader._pipelines.engine import library_probes, rounding, steps
from spawnloader._pipelines.engine.chosen import Chosen
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import PILLOW
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries.registry import translates
from spawnloader._pipelines.libraries.torchvision import arguments

_MOST_SHAPES = 4096


@dataclasses.dataclass
class _Blur(Chosen):
    size: steps.Size  # The one that has been compared with torch.
    window: steps.Size
    sigma: steps.Range
    uniform: rounding.Uniform
    v2: bool

    def choose(self, size: steps.Size, generator: _vision.Generator) -> list[Any]:
        if size != self.size:
            raise Unsupported("torch may convolve an image of this size in another way")
        sigma = _vision.TorchMath(*self.uniform).uniform(self.sigma, generator.unit())
        weights = vision_internals.blur_weights(self.v2, self.window, sigma)
        return [steps.Blur(self.window, bytes(_native.bytes_of(weights)))]


@translates("GaussianBlur")
def _blur(draft: Draft, transform: Any, v2: bool) -> Draft:
    if draft.form != PILLOW or (size := draft.usual_size()) is None:
        raise Unsupported("its input is a tensor, or of no fixed size. Its convolution is native where it can be")
    width, height = arguments.size(transform.kernel_size)
    if not _blurs_alike(v2, (*size, draft.channels), (height, width), torch_internals.convolution_settings()):
        raise Unsupported("at this size, torch adds up the terms of its convolution in another way")
    sigma = arguments.bounds("sigma", transform.sigma, 1e-6)
    return draft.with_steps(_Blur(size, (height, width), sigma, draft.recipe().uniform, v2))


@functools.lru_cache(maxsize=64)
def _blurs_alike(v2: bool, shape: tuple[int, int, int], window: steps.Size, _settings: Any) -> bool:
    """It compares floats, laid out as those of a Pillow image are: rounding would hide most differences."""
    image = _noise_like(torch.empty(shape, dtype=torch.float32).permute(2, 0, 1))
    sigma = max(window) / 3
    stock = sys.modules[vision_internals.BLURRING_MODULES[v2]].gaussian_blur(image, [*window[::-1]], [sigma] * 2)
    sides = [(0, 0), *((each // 2, each // 2) for each in window)]
    padded = np.pad(image.numpy(), sides, "reflect")[..., None]
    ours = np.empty((*image.shape, 1), np.float32)
    _vision.convolve(np.ascontiguousarray(padded), vision_internals.blur_weights(v2, window, sigma).numpy(), ours)
    return np.array_equal(ours[..., 0], stock.numpy())


def modules() -> list[Any]:
    """Those whose `conv2d` a blur calls."""
    return [sys.modules[name] for name in vision_internals.BLURRING_MODULES if name in sys.modules]


class Convolver:
    """It serves one iterator."""

    def __init__(self) -> None:
        self._verdicts: dict[Any, bool | None] = {}  # None after the first sight: a shape may never come again.

    def run(self, conv2d: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Returns None if torch must do it."""
        if len(arguments) != 2 or keywords.keys() != {"groups"} or not _is_blur(*arguments, keywords["groups"]):
            return None
        image, weights = arguments
        key = (image.shape, image.stride(), weights.shape, weights.stride(), torch_internals.convolution_settings())
        if key not in self._verdicts:
            if len(self._verdicts) < _MOST_SHAPES:
                self._verdicts[key] = None
            return None
        if self._verdicts[key] is None:
            self._verdicts[key] = _agrees(conv2d, image, weights)
        return _convolve(image, weights) if self._verdicts[key] else None


def _is_blur(image: Any, weights: Any, groups: Any) -> bool:
    """Whether it applies one window to each channel of dense float32 images."""
    for each in (image, weights):
        is_plain = type(each) is torch.Tensor and torch_internals.is_plain(each) and each.dtype is torch.float32
        if not is_plain or each.ndim != 4 or each.requires_grad or each.is_neg() or not each.numel():
            return False
    return (
        weights.shape[:2] == (image.shape[1], 1)
        and groups == image.shape[1]
        and (groups == 1 or weights.stride(0) == 0)
        and weights[0, 0].is_contiguous()
        and all(weights.shape[axis] <= image.shape[axis] for axis in (2, 3))
        and (image.is_contiguous() or image.is_contiguous(memory_format=torch.channels_last))
        and not torch.overrides.has_torch_function((image,))
    )


def _planes(image: Any, is_planar: bool) -> Any:
    count, channels, height, width = image.shape
    shape = (count * channels, height, width, 1) if is_planar else (count, height, width, channels)
    return np.ndarray(shape, np.float32, _native.bytes_of(image))


def _convolve(image: Any, weights: Any) -> Any:
    count, channels, height, width = image.shape
    window, is_planar = weights.shape[2:], image.is_contiguous()
    out = torch.empty(
        (count, channels, height - window[0] + 1, width - window[1] + 1),
        dtype=torch.float32,
        memory_format=torch.contiguous_format if is_planar else torch.channels_last,
    )
    values = np.ndarray(window, np.float32, _native.bytes_of(weights[0, 0]))
    _vision.convolve(_planes(image, is_planar), values, _planes(out, is_planar))
    return out


def _noise_like(tensor: Any) -> Any:
    """It has the same strides."""
    probe = torch.empty_strided(tensor.shape, tensor.stride(), dtype=torch.float32)
    values = np.frombuffer(_native.bytes_of(probe), np.float32)
    np.divide(library_probes.noise.__wrapped__(1, len(values), 1).ravel(), np.float32(251), out=values)
    return probe


def _agrees(conv2d: Callable[..., Any], image: Any, weights: Any) -> bool:
    image, weights = _noise_like(image), _noise_like(weights)
    ours, stock = _convolve(image, weights), conv2d(image, weights, groups=image.shape[1])
    return bool((ours.dtype, ours.stride()) == (stock.dtype, stock.stride()) and torch.equal(ours, stock))
