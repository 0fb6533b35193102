"""Runs consecutive transforms natively on one sample, and gives the object that torchvision would."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from spawnloader import _native, _vision
from spawnloader._pipelines.engine import files, image_types
from spawnloader._pipelines.engine.chosen import PythonGenerators
from spawnloader._pipelines.engine.generators import RandomSource, TorchGenerator
from spawnloader._pipelines.engine.image_types import ARRAY, PILLOW, TV_IMAGE, ImageType
from spawnloader._pipelines.engine.recipe import Recipe
from spawnloader._pipelines.lazy import images

# torchvision does these by way of a new image, which has an empty `info`.
_DROP_INFO = frozenset(["pad", "gray as RGB", "brightness", "contrast", "hue", "blur"])


def run_stock(transforms: Sequence[Any], value: Any) -> Any:
    for transform in transforms:
        value = transform(value)
    return value


class Chain:
    def __init__(
        self, recipe: Recipe, kind: ImageType, form: str, source: RandomSource | None = None, exp_tables: Any = None
    ) -> None:
        """It takes a value of this kind, and gives one of this form. By default it draws from torch's generator."""
        self.recipe, self.kind, self.form = recipe, kind, form
        self.program = recipe.program(exp_tables)
        self._random = (source or TorchGenerator()) if recipe.is_random else None
        self._draws_in_python = recipe.draws_in_python
        self._unused_generator = _vision.Generator(0)
        self.layouts: dict[bytes, bool | None] = {}  # For each trace of a rendering, whether the tensor is interleaved.

    def run(self, transforms: Sequence[Any], value: Any) -> Any:
        """`transforms` are those that it stands for. They run instead whenever the result might differ."""
        generator = self._random.begin() if self._random else self._unused_generator
        python_generators = PythonGenerators() if self._draws_in_python else None
        result = trace = None
        if (shape := self.draw(value, generator)) is not None:
            if self.form == PILLOW:
                result = self.to_image(value, shape)
            elif (layout := self.layouts.get(trace := self.program.tensor_trace())) is not None:
                result = self.to_tensor(value, shape, layout)
        if result is not None:
            if self._random:
                self._random.commit(generator)
            return result
        if python_generators:
            python_generators.restore()
        result = run_stock(transforms, value)
        if trace is not None and trace not in self.layouts:
            # Strides follow from torch's choices in each kernel, so they are learned from torchvision's own result.
            self.layouts[trace] = None if _shares_memory(result, value) else image_types.layout_of(result)
        return result

    def draw(self, value: Any, generator: _vision.Generator) -> tuple[int, int, int] | None:
        """Makes the program's rendering for this value, and returns the result's shape."""
        return self.program.draw(self.shape_of(value), files.most_pixels(), generator)

    def shape_of(self, value: Any) -> tuple[int, int, int]:
        if self.kind.form == PILLOW:
            return self.kind.channels, value.height, value.width
        height, width = value.shape[:2] if self.kind.form == ARRAY else value.shape[1:]
        return self.kind.channels, height, width

    def to_tensor(self, value: Any, shape: tuple[int, int, int], interleaved: bool) -> Any:
        """Carries out the program's latest rendering. Returns None if the extension declines."""
        import torch

        out = torch.empty_strided(
            shape, image_types.strides_of(shape, interleaved), dtype=getattr(torch, self.recipe.item.name)
        )
        if not self._render(value, _native.bytes_of(out), interleaved):
            return None
        return out.as_subclass(image_types.tv_image_type()) if self.form == TV_IMAGE else out

    def to_image(self, value: Any, shape: tuple[int, int, int]) -> Any:
        """Like `to_tensor`. It also returns None if nothing is to be done, since the input itself may then be due."""
        operations = self.program.operations()
        out = np.empty(shape[0] * shape[1] * shape[2], np.uint8)
        if not operations or not self._render(value, out, True):
            return None
        image = Image.frombytes(image_types.MODES[shape[0]], (shape[2], shape[1]), out)
        if self.kind.form == PILLOW and _DROP_INFO.isdisjoint(operations):
            image.info = value.info.copy()
        return image

    def _render(self, value: Any, out: Any, interleaved: bool) -> bool:
        program = self.program
        if self.kind.form == ARRAY:
            pixels = np.atleast_3d(value).transpose(2, 0, 1)
        elif self.kind.form != PILLOW:
            shape = self.shape_of(value)
            pixels = np.ndarray(
                shape, np.uint8, _native.bytes_of(value), 0, image_types.strides_of(shape, self.kind.interleaved)
            )
        elif (lazy := images.core_of(value)) and (lazy.mode, lazy.size) == (value.mode, value.size):
            return lazy.evaluator.render(program, lazy.origin, lazy.calls, out, interleaved)
        else:
            return files.render_image(program, value, out, interleaved)
        return program.render(pixels, out, interleaved, (), 0) is not None


def _shares_memory(result: Any, value: Any) -> bool:
    if isinstance(value, Image.Image):
        return False
    return bool(
        np.may_share_memory(_native.bytes_of(result), value if type(value) is np.ndarray else _native.bytes_of(value))
    )
