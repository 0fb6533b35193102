"""Turns transforms into steps and a table, one transform at a time."""

import importlib
from typing import Any

from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import steps, unchanged
from spawnloader._pipelines.engine.draft import Draft
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries.registry import record_of, translates
from spawnloader._pipelines.libraries.torchvision import arguments

CONTAINERS = ("Compose", "RandomApply")
_FILES = ("timm", *(f"torchvision.{name}" for name in ("affine", "augment", "blur", "colour", "geometry", "values")))

for _name in _FILES:
    importlib.import_module(f"spawnloader._pipelines.libraries.{_name}")


def name_of(transform: Any) -> str:
    """The name of a transform that may have a native form, and "" for anything else."""
    record = record_of(type(transform))
    return unchanged.library_name(type(transform), record.package) if record else ""


def extend(draft: Draft, transform: Any) -> Draft:
    """Adds a transform, or raises `Unsupported`."""
    cls = type(transform)
    if not ((name := name_of(transform)) and (record := record_of(cls))):
        base = next((each.__name__ for each in cls.__mro__[1:] if record_of(each)), "")
        raise Unsupported(f"it is a subclass of {base}" if base else "it has no native form")
    code = unchanged.check_class(cls)
    if vision_internals.has_hooks(transform):
        raise Unsupported("it has a hook")
    if replaced := [key for key, value in vars(transform).items() if callable(value) and hasattr(cls, key)]:
        raise Unsupported(f"its {replaced[0]} has been replaced")
    if name != "Compose":  # Its code is replaced by ours while a batch is fetched.
        draft = draft._replace(code=(*draft.code, code))
    if not record.may_follow_erasing and any(isinstance(step, steps.Erase) for step in draft.steps):
        raise Unsupported("it follows RandomErasing")
    try:
        extended = record.translate(draft, transform, ".v2." in cls.__module__)
    except Unsupported:
        raise
    except Exception as error:
        raise Unsupported(f"it raises {type(error).__name__} for {draft.form}") from None
    if extended is None:
        raise Unsupported(f"it has no native form for {draft.form}")
    return extended


@translates(*CONTAINERS, may_follow_erasing=True)
def _container(draft: Draft, transform: Any, v2: bool) -> Draft:
    if not (children := vision_internals.children_of(transform)):
        raise Unsupported("its transforms are not a list")
    inner = draft
    for child in children:
        try:
            inner = extend(inner, child)
        except Unsupported as error:
            raise Unsupported(f"{type(child).__name__} in it runs in Python: {error}") from None
    if type(transform).__name__ == "Compose":
        return inner
    if inner.values is not draft.values or (inner.form, inner.channels) != (draft.form, draft.channels):
        raise Unsupported("it changes the type, the channels or the values of only some images")
    added = inner.steps[len(draft.steps) :]
    return inner._replace(
        steps=(*draft.steps, steps.Maybe(arguments.number("p", transform.p), len(added), not v2), *added)
    )
