"""Runs the trainer's programs. An object that fails to load raises when it is used, and is a doubt meanwhile."""

import contextlib
import sys
from typing import Any

from spawnloader import _native
from spawnloader._transfer import snapshots
from spawnloader._transfer.imports import deferred
from spawnloader._transfer.plan import Place
from spawnloader._transfer.remote import placeholder

graphs: list[_native.StateGraph] = []  # This host's one.


def library_object(node: int) -> Any:
    return graphs[0].object(node)


class Reader:
    """The public methods and attributes, apart from `run`, are the hooks of `run_program`."""

    failure_type = placeholder.Unloadable

    def __init__(self) -> None:
        self.doubts: dict[str, None] = {}
        self.counterparts: dict[int, int] = {}
        self.failures = 0

    def run(self, place: Place, earlier: list[list[Any]], own: list[Any]) -> list[Any]:
        """Returns the values that the trainer wrote. `own` receives the objects that later programs may refer to."""
        return _native.run_program(snapshots.view_of(place), [*earlier, own], self)[::2]

    def find(self, module: str, name: str) -> Any:
        if module in sys.modules:
            return deferred.attribute(module, name)
        with deferred.noting_imports(f"the dataset holds something from {module}"):
            return deferred.attribute(module, name)

    def counterpart(self, node: int, copy: Any) -> Any:
        if node not in self.counterparts:
            return copy
        if issubclass(type(copy), type):  # Its bases would list it among their subclasses.
            with contextlib.suppress(TypeError):
                type.__setattr__(copy, "__bases__", (type("Unused", (), {}),))
        return library_object(self.counterparts[node])

    def fail(self, error: Exception) -> Any:
        text = f"an object of the dataset could not be loaded in the worker: {error!r}"
        if not self.failures:  # The others mostly follow from the first.
            self.doubts[text] = None
        self.failures += 1
        return placeholder.unloadable(text, error)

    def reordered(self, members: Any) -> None:
        kind = type(next(iter(members))).__qualname__
        self.doubts[f"a set that holds a {kind} has another order in a worker"] = None
