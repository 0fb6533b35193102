"""Gives the user's code light tensors in place of torch, for an iterator whose plan permits it."""

import contextlib
import sys
from typing import Any

from spawnloader._core import random_state
from spawnloader._core.import_hooks import when_imported
from spawnloader._tensors import permit, promotion, stand_ins
from spawnloader._transfer import packages, undo
from spawnloader._transfer.imports import deferred, early_torch

needed_torch = ""  # Why this iterator's code has imported torch all the same, if it has.
chains = b""  # Those of the permit that is in force.


def is_torchs(module: str) -> bool:
    return packages.top(module) in permit.PACKAGES


def begin(given: permit.Permit) -> None:
    """Torch must not have been imported."""
    from spawnloader._tensors import activation  # NumPy may be on a path that only the plan has added.
    from spawnloader._tensors.operations import draws

    steps = contextlib.ExitStack()
    undo.later(steps.close)
    steps.enter_context(stand_ins.finding(early_torch.find))
    steps.enter_context(activation.applied(given))
    undo.replace(sys.modules[__name__], "needed_torch", "")
    undo.replace(sys.modules[__name__], "chains", given.chains)
    undo.replace(promotion, "load", _load)
    undo.replace(deferred, "find_light", _find)
    undo.replace(random_state, "light_generator", draws.default)
    undo.later(when_imported("torch", _promote))


def end_for(reason: str) -> None:
    """From now on new tensors are torch's."""
    if promotion.load is _load:
        promotion.require(reason)


def _find(module: str, name: str) -> Any:
    if not is_torchs(module) or "torch" in sys.modules:
        return None
    return stand_ins.find(f"{module}.{name}") if name else stand_ins.find_module(module)


def _load(path: str, reason: str) -> Any:
    global needed_torch
    needed_torch = needed_torch or reason
    with deferred.noting_imports(reason):
        return promotion.import_by_name(path)


def _promote() -> None:
    global needed_torch
    from spawnloader._compat import torch_internals
    from spawnloader._tensors.tensor import Tensor

    torch = sys.modules["torch"]
    needed_torch = needed_torch or "a package or a file has imported torch"
    undo.later(promotion.begin(torch))
    stand_ins.forget()

    def collate(batch: Any, *, collate_fn_map: Any) -> Any:
        return collate_fn_map[torch.Tensor](promotion.real(list(batch)), collate_fn_map=collate_fn_map)

    torch_internals.collators[Tensor] = collate
    undo.later(lambda: torch_internals.collators.pop(Tensor, None))
