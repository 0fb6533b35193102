"""Everything that the extension needs to run some transforms. Without chosen steps it is plain data."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from spawnloader import _vision
from spawnloader._pipelines.engine import rounding
from spawnloader._pipelines.engine.chosen import Chosen, PythonGenerators
from spawnloader._pipelines.engine.steps import RANDOM, Range

Shape = tuple[int, ...]


class Unsupported(Exception):  # noqa: N818
    """Something must run in Python. The message is the reason that `explain()` shows."""


class Item(NamedTuple):
    """A dtype of torch."""

    name: str
    code: int  # DLPack's.
    size: int


ITEMS = {
    item.name: item
    for item in (
        *(Item(f"int{8 * size}", 0, size) for size in (1, 2, 4, 8)),
        *(Item(f"float{8 * size}", 2, size) for size in (2, 4, 8)),
        *(Item(f"complex{8 * size}", 5, size) for size in (8, 16)),
        *(Item("uint8", 1, 1), Item("bfloat16", 4, 2), Item("bool", 6, 1)),
    )
}


class Recipe(NamedTuple):
    steps: tuple[Any, ...]
    table: bytes  # For each channel, the 256 items that its values become.
    item: Item
    uniform: rounding.Uniform

    @property
    def is_random(self) -> bool:
        return any(isinstance(step, (*RANDOM, Chosen)) for step in self.steps)

    @property
    def needs_torch(self) -> bool:
        return any(isinstance(step, Chosen) for step in self.steps)

    @property
    def draws_in_python(self) -> bool:
        return any(isinstance(step, Chosen) and step.draws_in_python for step in self.steps)

    @contextlib.contextmanager
    def on_trial(self) -> Iterator[None]:
        """Takes back what its steps draw meanwhile from Python's generators."""
        before = PythonGenerators() if self.draws_in_python else None
        try:
            yield
        finally:
            if before:
                before.restore()

    def program(self, exp_tables: Mapping[Range, Any] | None = None) -> _vision.Program:
        """Without a table for a range of ratios, the program asks torch in the rare case that it needs one."""
        math = _vision.TorchMath(*self.uniform)
        return _vision.Program(self.steps, self.table, math, rounding.exp_reader(math, exp_tables or {}))
