"""Makes a batch's CUDA tensors safe on the stream that takes the batch, if it was decoded ahead of its turn."""

import threading
from collections.abc import Callable
from typing import Any

import torch

from spawnloader import _native
from spawnloader._cuda import gpu, routes

_decoding = threading.local()


def note(tensor: torch.Tensor) -> torch.Tensor:
    """Call with each tensor that decoding has filled on the current stream."""
    if (tensors := getattr(_decoding, "tensors", None)) is not None:
        tensors.append(tensor)
    return tensor


class Arrivals:
    """Collects the CUDA tensors that this thread decodes inside a `with` block, wherever they lie in their batch."""

    def __enter__(self) -> "Arrivals":
        self._tensors: list[torch.Tensor] = []
        self._outer, _decoding.tensors = getattr(_decoding, "tensors", None), self._tensors
        return self

    def __exit__(self, *_: object) -> None:
        _decoding.tensors = self._outer

    def ready_before(self, finish: Callable[[], Any]) -> Callable[[], Any]:
        """Returns a wrapper of `finish`, which first makes the tensors safe to use on its caller's current stream."""
        if not (tensors := self._tensors):
            return finish
        ordinals = {tensor.device.index for tensor in tensors}
        filled = {each: _native.Event(routes.device(each), gpu.current_stream(each)) for each in ordinals}

        def hand_over() -> Any:
            for ordinal, event in filled.items():
                event.precede(gpu.current_stream(ordinal))
            for tensor in tensors:
                gpu.adopt(tensor)
            return finish()

        return hand_over
