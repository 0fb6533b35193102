"""Makes every `Compose` run its recognised steps natively while a batch is fetched, wherever the dataset keeps it.

For that time it replaces the methods that call a `Compose`, the functions that turn an image into a tensor, and the
convolution of a blur. The user's objects are not touched, and other threads get the original methods.
"""

import functools
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
from PIL import Image

from spawnloader._pipelines.chains.recognition import NO_FORM, NO_TYPE, Match, Recogniser, display_name
from spawnloader._pipelines.engine import hooks, image_types, unchanged
from spawnloader._pipelines.lazy.evaluator import Evaluator
from spawnloader._pipelines.libraries import translation
from spawnloader._pipelines.libraries.torchvision import blur

_V1 = "torchvision.transforms"
_COMPOSES = ((_V1, "__call__"), (f"{_V1}.v2", "forward"))
# Each function does the same as the transform of this class.
_FUNCTIONS = {"to_tensor": "ToTensor", "pil_to_tensor": "PILToTensor"}


class ChainHooks:
    def __init__(self, recogniser: Recogniser, evaluator: Evaluator, load: Callable[[Any], object]) -> None:
        """`load` loads an image of Pillow lazily, if it can."""
        self.native_runs = 0
        self._recogniser, self._evaluator, self._load = recogniser, evaluator, load
        self._made: dict[tuple[Any, str], hooks.Hook] = {}
        self._convolver = blur.Convolver()

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        found = []
        for module, name in _COMPOSES:
            if compose := getattr(sys.modules.get(module), "Compose", None):
                found += self._hook(compose, name, self._compose)
        for name, cls in _FUNCTIONS.items():
            found += self._hook(sys.modules[_V1].functional, name, functools.partial(self._function, cls))
        for owner in blur.modules():
            found += self._hook(owner, "conv2d", self._convolution)
        return hooks.call(self._evaluator, found, function, argument)

    def _hook(self, owner: Any, name: str, make: Callable[[Any], Any]) -> list[hooks.Hook]:
        original, made = vars(owner).get(name), self._made.get((owner, name))
        if made is None or made.original is not original:
            if original is None or unchanged.is_foreign(original):
                return []
            made = self._made[owner, name] = hooks.hook(owner, name, make)
        return [made]

    def _compose(self, original: Any) -> Any:
        def call(compose: Any, *inputs: Any, **keywords: Any) -> Any:
            if len(inputs) != 1 or keywords or not hooks.are_on(self._evaluator):
                return original(compose, *inputs, **keywords)
            if type(transforms := compose.transforms) not in (list, tuple) or not transforms:
                return original(compose, *inputs)
            return self._run(transforms, inputs[0])

        return call

    def _function(self, cls: str, original: Any) -> Any:
        transforms = [getattr(sys.modules[f"{_V1}.transforms"], cls)()]

        def call(*inputs: Any, **keywords: Any) -> Any:
            is_usual = len(inputs) == 1 and not keywords and hooks.are_on(self._evaluator)
            if is_usual and translation.name_of(transforms[0]) and (match := self._match(transforms, inputs[0])).chain:
                return self._run_chain(match, transforms, inputs[0])
            return original(*inputs, **keywords)

        return call

    def _convolution(self, original: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if hooks.are_on(self._evaluator) and original is torch.conv2d:
                try:
                    if (result := self._convolver.run(original, *arguments, **keywords)) is not None:
                        self.native_runs += 1
                        return result
                except Exception as error:  # If the arguments are at fault, torch raises below.
                    self._evaluator.times.add_python_step(("conv2d", f"the native one failed: {error!r}"), 0)
            return original(*arguments, **keywords)

        return call

    def _match(self, transforms: Any, value: Any) -> Match:
        if isinstance(value, Image.Image):
            self._load(value)
        if (kind := image_types.type_of(value)) is None:
            return NO_TYPE
        with hooks.suspended():
            return self._recogniser.match(transforms, kind)

    def _run_chain(self, match: Match, transforms: Any, value: Any) -> Any:
        assert match.chain
        times = self._evaluator.times
        counted, began = times.total, perf_counter()
        with hooks.suspended():
            value = match.chain.run(transforms, value)
        times.transform += perf_counter() - began - (times.total - counted)
        self.native_runs += 1
        return value

    def _run(self, transforms: Any, value: Any) -> Any:
        times, position = self._evaluator.times, 0
        while position < len(transforms):
            transform = transforms[position]
            match = self._match(transforms[position:], value) if (name := translation.name_of(transform)) else NO_FORM
            if match.chain is not None:
                value = self._run_chain(match, transforms[position : position + match.length], value)
                position += match.length
                continue
            counted, began = times.total, perf_counter()
            value = transform(value)
            seconds = perf_counter() - began - (times.total - counted)  # What is inside the step has counted itself.
            times.transform += seconds
            if name != "Compose":
                times.add_python_step((display_name(transform), match.reason), seconds)
            position += 1
        return value
