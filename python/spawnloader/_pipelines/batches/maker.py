"""Makes a whole batch of a recognised dataset, with no sample in between. It needs no torch."""

import io
from collections.abc import Mapping
from time import perf_counter
from typing import Any

from spawnloader import _native, _vision
from spawnloader._pipelines.batches import described
from spawnloader._pipelines.batches.described import Declined, Files, Images, Rows, Source
from spawnloader._pipelines.batches.outputs import Output
from spawnloader._pipelines.engine import files
from spawnloader._pipelines.engine.chosen import PythonGenerators
from spawnloader._pipelines.engine.generators import RandomSource
from spawnloader._pipelines.engine.held_warnings import HeldWarnings
from spawnloader._pipelines.engine.recipe import ITEMS, Item, Recipe, Shape
from spawnloader._pipelines.engine.steps import Range
from spawnloader._pipelines.lazy import calls
from spawnloader._pipelines.lazy.evaluator import Evaluator
from spawnloader._pipelines.lazy.origins import JpegOrigin

_LABEL = ITEMS["int64"]
_MOST_PROGRAMS = 256


class _Columns:
    """The tensors of one batch. The first sample that reaches a column decides its dtype and shape."""

    def __init__(self, output: Output, length: int) -> None:
        self.batch: list[Any] = []
        self._output, self._length = output, length
        self._made: list[tuple[Item, Shape, memoryview]] = []

    def rows(self, column: int, item: Item, shape: Shape, start: int, count: int) -> memoryview:
        if column == len(self._made) and start == 0:
            tensor, memory = self._output.add(item, (self._length, *shape))
            self.batch.append(tensor)
            self._made.append((item, shape, memory))
        elif column >= len(self._made) or self._made[column][:2] != (item, shape):
            raise Declined
        memory = self._made[column][2]
        if count == self._length:
            return memory
        size = len(memory) // self._length
        return memory[start * size : (start + count) * size]


class BatchMaker:
    def __init__(
        self,
        output: Output,
        random: RandomSource,
        evaluator: Evaluator,
        pillow: files.PillowSettings | None = None,
        exp_tables: Mapping[Range, Any] | None = None,
    ) -> None:
        self._output, self._random, self._evaluator, self._times = output, random, evaluator, evaluator.times
        self._pillow, self._exp_tables = pillow, exp_tables
        self._programs: dict[int, tuple[Recipe, _vision.Program]] = {}
        self._python_generators: PythonGenerators | None = None  # As before this batch, if its steps draw from them.

    def make(self, source: Source, indices: Any) -> list[Any] | None:
        """Returns None, with the generators as they were, if only the original can make this batch or its error."""
        self._output.clear()
        self._python_generators = None
        try:
            return self._make(source, described.as_indices(indices), HeldWarnings())
        except _native.OutOfSharedMemory:  # Also when the iterator closes. The original would be refused too.
            self._output.clear()
            raise
        except Exception:
            self._output.clear()
            if self._python_generators:
                self._python_generators.restore()
            return None

    def _make(self, source: Source, indices: list[Any], warnings: HeldWarnings) -> list[Any]:
        columns = _Columns(self._output, len(indices))
        generator, start = None, 0
        for leaf, inner in described.locate(source, indices):
            if isinstance(leaf, Rows):
                width = len(leaf.arrays)
                _gather_rows(leaf, inner, columns, start)
            else:
                width, generator = 2, generator or self._random.begin()
                if leaf.recipe.draws_in_python:
                    self._python_generators = self._python_generators or PythonGenerators()
                if isinstance(leaf, Images):
                    labels = self._render_images(leaf, inner, generator, columns, start)
                else:
                    with warnings:  # If the batch is declined, the original dataset gives them.
                        labels = self._render_files(leaf, inner, generator, columns, start)
                if leaf.target_transform is not None:
                    labels = list(map(leaf.target_transform, labels))
                if not _vision.write_integers(labels, columns.rows(1, _LABEL, (), start, len(inner))):
                    raise Declined
            if width != len(columns.batch):
                raise Declined
            start += len(inner)
        warnings.give()
        if generator is not None:
            self._random.commit(generator)
        return columns.batch

    def _program(self, recipe: Recipe) -> _vision.Program:
        if id(recipe) not in self._programs:
            if len(self._programs) == _MOST_PROGRAMS:
                self._programs.clear()
            self._programs[id(recipe)] = recipe, recipe.program(self._exp_tables)
        return self._programs[id(recipe)][1]

    def _render_images(
        self, leaf: Images, indices: list[Any], generator: _vision.Generator, columns: _Columns, start: int
    ) -> list[Any]:
        began = perf_counter()
        program, limit = self._program(leaf.recipe), files.most_pixels(self._pillow)
        with leaf.recipe.on_trial():
            shape = program.draw(leaf.images.shape[1:], limit, generator.copy())
        if shape is None:
            raise Declined
        out = columns.rows(0, leaf.recipe.item, shape, start, len(indices))
        if not program.fill(leaf.images, indices, limit, generator, shape, out):
            raise Declined
        self._times.transform += perf_counter() - began
        return described.pick(leaf.labels, indices)

    def _render_files(
        self, leaf: Files, indices: list[Any], generator: _vision.Generator, columns: _Columns, start: int
    ) -> list[Any]:
        program, limit, times = self._program(leaf.recipe), files.most_pixels(self._pillow), self._times
        labels = []
        for row, (path, label) in enumerate(described.pick(leaf.samples, indices), start):
            labels.append(label)
            counted, began = times.total, perf_counter()
            image = self._open(path, leaf.decodes_jpeg, limit)
            times.read += (was_opened := perf_counter()) - began - (times.total - counted)
            counted = times.total
            if (shape := program.draw((3, image.size[1], image.size[0]), limit, generator)) is None:
                raise Declined
            if not self._render(program, image, columns.rows(0, leaf.recipe.item, shape, row, 1)):
                raise Declined
            times.transform += perf_counter() - was_opened - (times.total - counted)
        return labels

    def _open(self, path: Any, decodes_jpeg: bool, limit: int) -> Any:
        """A `JpegOrigin`, or else what torchvision's `pil_loader` gives. It imports Pillow only if that has work."""
        with open(path, "rb") as file:
            origin = None
            if decodes_jpeg and file.peek(2).startswith(b"\xff\xd8"):
                file.seek(0, io.SEEK_END)  # This drops the buffer, which a whole read would first be joined to.
                file.seek(0)
                origin = JpegOrigin.open(file.read(), limit, self._evaluator.cache)
            if origin:
                origin.is_of_native_batch = True
                if not origin.has_metadata:
                    return origin
            from PIL import Image

            with files.applied(self._pillow):
                image = Image.open(file)  # It parses the metadata, and its errors and warnings are the user's to see.
                if origin and image.format in ("JPEG", "MPO"):
                    return origin
                counted, began = self._times.total, perf_counter()
                image = image.convert("RGB")
                self._times.decode += perf_counter() - began - (self._times.total - counted)
                return image

    def _render(self, program: _vision.Program, image: Any, out: memoryview) -> bool:
        if type(image) is JpegOrigin:
            to_rgb = calls.of_program((("Grayscale", 3),), "L", image.size) if image.mode == "L" else ()
            return self._evaluator.render(program, image, to_rgb, out, False)
        from spawnloader._pipelines.lazy import images

        if lazy := images.core_of(image):
            return lazy.evaluator.render(program, lazy.origin, lazy.calls, out, False)
        return files.render_image(program, image, out, False)


def _gather_rows(leaf: Rows, indices: list[Any], columns: _Columns, start: int) -> None:
    for column, array in enumerate(leaf.arrays):
        out = columns.rows(column, leaf.items[column], array.shape[1:], start, len(indices))
        if not _vision.gather(array, indices, out):
            raise Declined
