"""Checks a chain against the user's own transforms on built-in images, and puts the generators back afterwards."""

import collections
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from spawnloader import _native, _vision
from spawnloader._pipelines.chains.chain import Chain, run_stock
from spawnloader._pipelines.engine import files, image_types, library_probes
from spawnloader._pipelines.engine.recipe import Unsupported

# A larger size is used only if a crop does not fit in the one before.
_SIZES = ((61, 47), (131, 150), (350, 333), (620, 651), (1130, 1100), (2200, 2150))
_SEEDS = range(48)
_SEEDS_IN_PYTHON = range(160)  # timm's augmentations have many operations, and run each only half of the time.
_MOST_RUNS = 12
_MOST_VERDICTS = 256

_verdicts: dict[Any, bool] = {}
_layouts: dict[Any, dict[bytes, bool | None]] = {}  # Learning one costs a sample in Python, so they are kept too.


def agrees(chain: Chain, transforms: Sequence[Any], code: Any) -> bool:
    """`code` must change whenever the transforms' code does. Raises `Unsupported` if there is no way to tell."""
    # The text tells apart records that are equal as tuples.
    key = (repr(chain.recipe.steps), chain.recipe.table, chain.kind, chain.form, code)
    if key not in _verdicts:
        if len(_verdicts) == _MOST_VERDICTS:
            _verdicts.clear()
            _layouts.clear()
        state = torch.default_generator.get_state()
        try:
            with chain.recipe.on_trial():
                size, seeds = _choose_cases(chain)
                _verdicts[key] = all(_agrees_on(chain, transforms, size, seed) for seed in seeds)
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported(f"it raises {type(error).__name__} for a probe") from None
        finally:
            torch.default_generator.set_state(state)
    chain.layouts = _layouts.setdefault(key, {})
    return _verdicts[key]


def _choose_cases(chain: Chain) -> tuple[tuple[int, int], list[int]]:
    """Picks few seeds that between them reach every operation."""
    tried = _SEEDS_IN_PYTHON if chain.recipe.draws_in_python else _SEEDS if chain.recipe.is_random else _SEEDS[:1]
    for size in _SIZES:
        reached = {}
        for seed in tried:
            _seed_python(chain, seed)
            if chain.program.draw((chain.kind.channels, *size), files.most_pixels(), _vision.Generator(seed)):
                counts = collections.Counter(chain.program.operations())
                reached[seed] = {(name, each) for name, count in counts.items() for each in range(count)}
        if not reached:
            continue
        seeds: list[int] = []
        missing = set().union(*reached.values())
        least = min(4 if chain.recipe.needs_torch else 1, len(reached))  # Operations of one name may be of many kinds.
        while len(seeds) < least or (missing and len(seeds) < _MOST_RUNS):
            seeds.append(max(reached, key=lambda seed: len(reached[seed] & missing)))
            missing -= reached.pop(seeds[-1])
        return size, seeds
    raise Unsupported("it takes none of the probes")


def _seed_python(chain: Chain, seed: int) -> None:
    if chain.recipe.draws_in_python:
        random.seed(seed)
        np.random.seed(seed)


def _seeded(chain: Chain, seed: int, function: Callable[[], Any]) -> tuple[Any, Any]:
    """The function's result, and the next numbers of Python's generators if the chain uses those."""
    _seed_python(chain, seed)
    return function(), chain.recipe.draws_in_python and (random.gauss(0, 1), np.random.standard_normal())


def _agrees_on(chain: Chain, transforms: Sequence[Any], size: tuple[int, int], seed: int) -> bool:
    value = image_types.make(chain.kind, library_probes.noise(*size, chain.kind.channels))
    if chain.kind.form == image_types.PILLOW:
        value.info["probe"] = True
    start = torch.default_generator.manual_seed(seed).get_state()
    generator = _vision.Generator.from_state(_native.bytes_of(start))
    shape, python_end = _seeded(chain, seed, lambda: chain.draw(value, generator))
    assert shape
    is_image = chain.form == image_types.PILLOW
    ours = chain.to_image(value, shape) if is_image else chain.to_tensor(value, shape, False)
    stock, stock_python_end = _seeded(chain, seed, lambda: run_stock(transforms, value))
    if python_end != stock_python_end:
        return False
    end = bytes(_native.bytes_of(torch.default_generator.get_state()))
    # Skipping as many numbers as were drawn is how a chain moves torch's generator on.
    skipper = torch.Generator().manual_seed(seed)
    torch.rand(generator.drawn(), generator=skipper)
    if not end == generator.state() == bytes(_native.bytes_of(skipper.get_state())):
        return False
    if ours is None:  # The transforms themselves run in such a case.
        return True
    if is_image:
        return bool(ours == stock)
    same_form = (type(ours), ours.dtype, ours.shape) == (type(stock), stock.dtype, stock.shape)
    return same_form and bytes(_native.bytes_of(ours)) == bytes(_native.bytes_of(stock.contiguous()))
