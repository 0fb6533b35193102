"""Steps whose operations Python chooses for each image, because the choice needs a library's own code."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from spawnloader import _vision
from spawnloader._pipelines.engine.steps import Size


class Chosen:
    """The extension calls `run` when it draws a rendering, before any pixel is read. A host needs torch for it.

    A subclass's `repr` must tell apart whatever calls for a new probe.
    """

    draws_in_python = False  # Whether it uses the global generators of `random` and NumPy.

    def choose(self, size: Size, generator: _vision.Generator) -> Sequence[Any]:
        """The records of the operations for an image of this size. `generator` stands for torch's."""
        raise NotImplementedError

    def run(self, size: Size, generator: _vision.Generator) -> Sequence[Any] | None:
        """None if the transform itself must run. It then raises the error, if the fault is in its arguments."""
        try:
            return self.choose(size, generator)
        except Exception:
            return None


class PythonGenerators:
    """The states that the global generators of `random` and NumPy have now."""

    def __init__(self) -> None:
        self._random, self._numpy = random.getstate(), np.random.get_state(legacy=False)

    def restore(self) -> None:
        random.setstate(self._random)
        np.random.set_state(self._numpy)
