"""In the trainer: recognises and probes the chains that a host without torch will run."""

import pickle
import sys
from collections.abc import Sequence
from typing import Any

from spawnloader._pipelines.chains import descriptions
from spawnloader._pipelines.chains.chain import run_stock
from spawnloader._pipelines.chains.light import Prepared
from spawnloader._pipelines.chains.recognition import Recogniser
from spawnloader._pipelines.engine import image_types, library_probes, rounding, steps
from spawnloader._pipelines.engine.image_types import PILLOW, ImageType

_CONVERSIONS = ("ToTensor", "PILToTensor")
_POINTWISE = ("Normalize", "ConvertImageDtype")
_MOST_LISTS = 8


def prepare(held: Sequence[Any]) -> bytes:
    """For the lists of each `Compose` among these objects, and for `to_tensor`."""
    library, recogniser = sys.modules["torchvision.transforms"], Recogniser()
    lists = [each.transforms for each in held if type(each) is library.Compose][:_MOST_LISTS]
    found: dict[Any, Prepared] = {}
    for transforms in [*(each for each in lists if type(each) in (list, tuple)), [library.ToTensor()]]:
        for channels in image_types.MODES:
            position = 0
            while position < len(transforms):
                position += _add(found, recogniser, transforms[position:], ImageType(PILLOW, channels)) or 1
    return pickle.dumps(found, 5)


def _add(found: dict[Any, Prepared], recogniser: Recogniser, transforms: Sequence[Any], kind: ImageType) -> int:
    """Adds the chain at the start of the list, if there is one, and returns its length."""
    described = descriptions.leading(transforms, [])
    names = [each[0] for each in described]
    # Once there is a tensor, only steps that map each value count. So the result's strides are always the same.
    end = tail = next((place for place, name in enumerate(names) if name in _CONVERSIONS), len(names))
    while end < len(names) and (end == tail or names[end] in _POINTWISE):
        end += 1
    match = recogniser.match(transforms[:end], kind)
    if (chain := match.chain) is None or chain.recipe.needs_torch or (chain.form != PILLOW) != (tail < match.length):
        return 0
    interleaved = None
    if chain.form != PILLOW:
        channels = len(chain.recipe.table) // (256 * chain.recipe.item.size)
        probe = image_types.make(ImageType(PILLOW, channels), library_probes.noise(5, 7, channels))
        if (interleaved := image_types.layout_of(run_stock(transforms[tail : match.length], probe))) is None:
            return 0
    crops = [step for step in chain.recipe.steps if isinstance(step, steps.RandomResizedCrop)]
    tables = {step.log_ratio: rounding.exp_table(chain.recipe.uniform, step.log_ratio) for step in crops}
    found[kind, tuple(described[: match.length])] = Prepared(chain.recipe, chain.form, interleaved, tables)
    return match.length
