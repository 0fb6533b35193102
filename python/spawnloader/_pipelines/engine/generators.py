"""Where native steps get their random numbers. They draw from a copy, so that a failure leaves the stream untouched."""

from typing import Protocol

from spawnloader import _native, _vision


class RandomSource(Protocol):
    def begin(self) -> _vision.Generator: ...
    def commit(self, generator: _vision.Generator, /) -> None: ...


class TorchGenerator:
    """torch's global generator."""

    def __init__(self) -> None:
        import torch

        self._torch = torch

    def begin(self) -> _vision.Generator:
        return _vision.Generator.from_state(_native.bytes_of(self._torch.default_generator.get_state()))

    def commit(self, generator: _vision.Generator) -> None:
        # Setting the state would take back what another thread has drawn meanwhile, so this draws as many numbers.
        if count := generator.drawn():
            self._torch.rand(count, dtype=self._torch.float32, device="cpu")


class OwnGenerator:
    """Gives the numbers of torch's global generator after `manual_seed(seed)`, without torch."""

    def __init__(self, seed: int) -> None:
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self._generator = _vision.Generator(seed % 2**64)

    def get_state(self) -> bytes:
        """The bytes of `torch.get_rng_state()`."""
        return self._generator.state()

    def set_state(self, state: bytes) -> None:
        self._generator = _vision.Generator.from_state(state)

    def begin(self) -> _vision.Generator:
        return self._generator.copy()

    def commit(self, generator: _vision.Generator) -> None:
        self._generator = generator
