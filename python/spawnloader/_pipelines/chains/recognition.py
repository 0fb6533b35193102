"""Finds how many transforms from the start of a list can run as one native chain."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

import torch

from spawnloader._compat import vision_internals
from spawnloader._pipelines.chains import probes
from spawnloader._pipelines.chains.attributes import Attributes
from spawnloader._pipelines.chains.chain import Chain
from spawnloader._pipelines.engine import library_probes, steps, unchanged
from spawnloader._pipelines.engine.chosen import Chosen
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.image_types import ARRAY, PILLOW, ImageType
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries import translation
from spawnloader._pipelines.times import UNUSUAL_INPUT

# Without one of these, copying pixels out of Pillow and back would cost more than the native steps save.
_COSTLY = (steps.Scale, steps.ScaleShortSide, steps.RandomResizedCrop, Chosen, steps.ColorJitter, steps.Augment)
# A dataset that gives each sample other arguments would otherwise pay for probes every time.
_MOST_VARIANTS = 12
_MOST_LISTS = 256
_ANY_TENSOR = (torch.empty(0, device="cpu"),)


class Match(NamedTuple):
    chain: Chain | None
    length: int  # The number of transforms that the chain stands for.
    reason: str  # Why it does not take the next one too.
    attributes: tuple[Attributes, ...] = ()


NO_FORM = Match(None, 0, "it has no native form")
NO_TYPE = Match(None, 0, UNUSUAL_INPUT)


def display_name(transform: Any) -> str:
    return transform.__name__ if isinstance(transform, FunctionType) else type(transform).__name__


def unusual_mode() -> str:
    """Names a mode of this thread under which transforms may give other results, if there is one."""
    if torch.get_default_dtype() is not torch.float32:
        return "the default dtype is not float32"
    if torch.overrides.has_torch_function(_ANY_TENSOR):
        return "a default device or another torch function mode is set"
    if vision_internals.has_global_hooks():
        return "a hook is set for all modules"
    return "tv_tensors.set_return_type() has been used" if vision_internals.keeps_tensor_subclass() else ""


class Recogniser:
    """Keeps its matches for as long as the transforms' attributes stay the same. It serves one iterator."""

    def __init__(self) -> None:
        self._matches: dict[Any, list[Match]] = {}

    def match(self, transforms: Sequence[Any], kind: ImageType) -> Match:
        if reason := unusual_mode():
            return Match(None, 0, reason)
        key = (kind, *map(type, transforms))
        if (variants := self._matches.get(key)) is None:
            if len(self._matches) == _MOST_LISTS:
                return Match(None, 0, "the list of transforms keeps changing")
            variants = self._matches[key] = []
        for variant in variants:
            if all(map(Attributes.hold_for, variant.attributes, transforms)):
                return variant
        if len(variants) == _MOST_VARIANTS:
            return Match(None, 0, "its arguments keep changing")
        found = _find(transforms, kind)
        variants.append(found._replace(attributes=tuple(map(Attributes, transforms[: found.length + 1]))))
        return variants[-1]


def _find(transforms: Sequence[Any], kind: ImageType) -> Match:
    drafts, reason = [], ""
    try:
        drafts.append(Draft.of(kind, unchanged.check_transform_code()))
        for transform in transforms:
            drafts.append(translation.extend(drafts[-1], transform))
    except Unsupported as error:
        reason = str(error)
    # The longest chain that passes the probes is used. The transform after it is the one that fails them.
    match, failed, was_refused = Match(None, 0, ""), None, False
    for length in range(len(drafts) - 1, 0, -1):
        draft = drafts[length]
        pays = draft.form != PILLOW or any(isinstance(step, _COSTLY) for step in draft.steps)
        if draft.form == ARRAY or (failed is None and not pays):
            continue
        try:
            chain = Chain(draft.recipe(), kind, draft.form)
            if probes.agrees(chain, transforms[:length], draft.code):
                match = Match(chain, length, "") if pays else match
                break
            failed = transforms[length - 1]
        except Unsupported as error:
            reason, was_refused = str(error), True
    if failed is not None:
        reason = str(library_probes.differs(display_name(failed)))
    elif len(drafts) > match.length + 1 and not was_refused:
        reason = "it is no quicker natively, since no costly step beside it is native"
    return match._replace(reason=reason)
