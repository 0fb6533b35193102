"""Serves the decoders of `torchvision.io` from the cache. torchvision decodes each file itself, the first time.

The hooks take the place of the operators that its functions call, so they also serve a function imported by name.
"""

from time import perf_counter
from typing import Any

import torch

from spawnloader import _native
from spawnloader._compat import torch_internals, vision_internals
from spawnloader._pipelines.engine import hooks
from spawnloader._pipelines.engine.hooks import Hook, are_on
from spawnloader._pipelines.lazy.evaluator import Evaluator

_LEAST_BYTES = 48 * 48  # Of a result. A smaller one is decoded as quickly as it is found.


class Library:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        operators = vision_internals.decoding_operators() if evaluator.cache is not None else []
        self._hooks = [hooks.hook(torch.ops.image, name, self._decoding) for name in operators]

    def hooks(self) -> list[Hook]:
        return self._hooks

    def finish(self) -> None:
        """Does nothing, because every result is an ordinary tensor."""

    def _decoding(self, original: Any) -> Any:
        return _Operator(original, self._evaluator)


class _Operator:
    def __init__(self, original: Any, evaluator: Evaluator) -> None:
        self._original, self._evaluator = original, evaluator

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_original"), name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        evaluator, cache = self._evaluator, self._evaluator.cache
        if keywords or cache is None or not are_on(evaluator) or not _are_usual(*arguments):
            return self._original(*arguments, **keywords)
        file, context = _native.bytes_of(arguments[0]), repr((self._original.__name__, arguments[1:])).encode()
        key = cache.key(file, context)
        if entry := cache.found(key):
            evaluator.uses += 1
            (shape, strides, dtype), data = entry
            image = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device="cpu")
            _native.bytes_of(image)[:] = data
            return image
        began = perf_counter()
        image = self._original(*arguments)
        evaluator.times.decode += perf_counter() - began
        size = image.numel() * image.element_size()
        if size >= _LEAST_BYTES and image.dtype is torch.uint8 and len(data := _native.bytes_of(image)) == size:
            evaluator.uses += 1
            note = tuple(image.shape), image.stride(), "uint8"
            cache.offer(key, note, data, lambda: cache.key(file, context) == key)
        return image


def _are_usual(file: Any = None, *options: Any) -> bool:
    is_plain = type(file) is torch.Tensor and torch_internals.is_plain(file) and file.dtype is torch.uint8
    return (
        is_plain
        and file.ndim == 1
        and file.numel() > 0
        and file.is_contiguous()
        and all(type(each) in (int, bool) for each in options)
        and not torch.overrides.has_torch_function((file,))
    )
