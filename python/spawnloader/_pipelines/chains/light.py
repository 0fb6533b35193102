"""Runs the chains that the trainer has prepared, in a host whose transforms are copies and whose tensors are light."""

import copy
import pickle
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from spawnloader._pipelines.chains import descriptions
from spawnloader._pipelines.chains.chain import Chain
from spawnloader._pipelines.engine import hooks, image_types
from spawnloader._pipelines.engine.image_types import ImageType
from spawnloader._pipelines.engine.recipe import Recipe
from spawnloader._pipelines.engine.steps import Range
from spawnloader._pipelines.fetcher import PipelineFetcher
from spawnloader._tensors import promotion, stand_ins, tensor
from spawnloader._tensors.operations import draws

_MOST_MATCHES = 256


class Prepared(NamedTuple):
    recipe: Recipe
    form: str
    interleaved: bool | None
    exp_tables: dict[Range, Any]


class _OneLayout(dict[bytes, bool | None]):
    """The trainer prepares only chains whose layout is the same for every rendering."""

    def __init__(self, interleaved: bool | None) -> None:
        self._interleaved = interleaved

    def get(self, _trace: Any, _default: Any = None) -> Any:
        return self._interleaved


class _LightChain(Chain):
    def __init__(self, prepared: Prepared, kind: ImageType) -> None:
        super().__init__(prepared.recipe, kind, prepared.form, draws.default, prepared.exp_tables)
        self.layouts = _OneLayout(prepared.interleaved)

    def to_tensor(self, value: Any, shape: tuple[int, int, int], interleaved: bool) -> Any:
        items = np.empty(shape[0] * shape[1] * shape[2], self.recipe.item.name)
        # torch gives a dimension of one pixel a stride of its own.
        if 1 in shape[1:] or not self._render(value, items.view(np.uint8), interleaved):
            return None
        steps = tuple(each * items.itemsize for each in image_types.strides_of(shape, interleaved))
        return tensor.wrap(np.ndarray(shape, items.dtype, items, 0, steps))


class _Match(NamedTuple):
    """It holds the transforms, so that their ids stay theirs."""

    chain: Chain | None
    length: int
    transforms: Sequence[Any]
    parts: list[Any]  # The transforms that have been described, and those inside them.
    attributes: list[dict[str, Any]]  # Theirs at that time.


class LightChains:
    def __init__(self, fetcher: PipelineFetcher, prepared: bytes) -> None:
        self._evaluator, self._load = fetcher.evaluator, fetcher.library("pillow").lazy_core
        usable = (each for each in pickle.loads(prepared).items() if each[1].recipe.item.name != "bfloat16")
        self._chains = {key: _LightChain(each, key[0]) for key, each in usable}
        self._matches: dict[Any, _Match] = {}

    def install(self) -> None:
        """The copies last for one iterator, so nothing has to be put back."""
        compose, to_tensor = (stand_ins.find(f"torchvision.transforms.{each}") for each in ("Compose", "ToTensor"))
        functions = to_tensor.__call__.__globals__["F"]
        run, convert = (getattr(each, "__wrapped__", each) for each in (compose.__call__, functions.to_tensor))
        conversion = [to_tensor()]

        def run_compose(owner: Any, img: Any) -> Any:
            if type(transforms := owner.transforms) not in (list, tuple):
                return run(owner, img)
            while transforms:
                chain, length = self._match(transforms, img)
                img = self._run(chain, transforms[:length], img) if chain else transforms[0](img)
                transforms = transforms[length or 1 :]
            return img

        def run_conversion(pic: Any) -> Any:
            chain, _ = self._match(conversion, pic)
            return self._run(chain, [convert], pic) if chain else convert(pic)

        vars(run_compose)["__wrapped__"], vars(run_conversion)["__wrapped__"] = run, convert
        compose.__call__, functions.to_tensor = run_compose, run_conversion

    def _match(self, transforms: Sequence[Any], value: Any) -> tuple[Chain | None, int]:
        if promotion.torch is not None or not isinstance(value, Image.Image) or not hooks.are_on(self._evaluator):
            return None, 0
        self._load(value)
        if (kind := image_types.type_of(value)) is None:
            return None, 0
        match = self._matches.get(key := (kind, *map(id, transforms)))
        if match is None or not _is_unchanged(match):
            if len(self._matches) == _MOST_MATCHES:
                self._matches.clear()
            match = self._matches[key] = self._find(transforms, kind)
        return match.chain, match.length

    def _find(self, transforms: Sequence[Any], kind: ImageType) -> _Match:
        parts: list[Any] = []
        described = descriptions.leading(transforms, parts)
        while described and (kind, tuple(described)) not in self._chains:
            described.pop()
        attributes = [{name: _copy(value) for name, value in vars(each).items()} for each in parts]
        return _Match(self._chains.get((kind, tuple(described))), len(described), [*transforms], parts, attributes)

    def _run(self, chain: Chain, transforms: Sequence[Any], value: Any) -> Any:
        times = self._evaluator.times
        counted, began = times.total, perf_counter()
        with hooks.suspended():
            value = chain.run(transforms, value)
        times.transform += perf_counter() - began - (times.total - counted)
        self._evaluator.uses += 1
        return value


def _copy(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    return copy.copy(value) if isinstance(value, dict | set) else value


def _is_unchanged(match: _Match) -> bool:
    try:
        return list(map(vars, match.parts)) == match.attributes
    except (ValueError, RuntimeError):  # An attribute has become an array.
        return False
