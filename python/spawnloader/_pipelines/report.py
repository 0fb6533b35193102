"""Lists each step of a pipeline as native or Python, without calling the dataset."""

import sys
from collections.abc import Iterator
from typing import Any

from spawnloader._pipelines.batches import datasets
from spawnloader._pipelines.description import StepReport
from spawnloader._pipelines.engine.recipe import Unsupported

_DEEPEST = 4
_MOST_ITEMS = 32  # A longer list or dict is data, and is not searched for transforms.


def describe(dataset: Any, collate_fn: Any) -> list[StepReport]:
    reader = datasets.DatasetReader()
    try:
        datasets.check_collation(collate_fn)
        reader.read(dataset)
        found = [StepReport("dataset", type(dataset).__name__, True, "")]
    except Unsupported as error:
        found = [StepReport("dataset", type(dataset).__name__, False, str(error))]
    is_whole = found[0].is_native
    if is_whole and reader.decoding_obstacle is not None:
        obstacle = reader.decoding_obstacle
        found.append(StepReport("dataset", "JPEG decoding", not obstacle, obstacle or "Pillow decodes any other file"))
    if "torchvision.transforms" in sys.modules:
        seen: set[int] = set()
        for path, value in (("dataset", dataset), ("collate_fn", collate_fn)):
            found += _search(path, value, 3, is_whole, seen, 0)
    return found


def _search(path: str, value: Any, channels: int, is_whole: bool, seen: set[int], depth: int) -> Iterator[StepReport]:
    from spawnloader._pipelines.libraries import translation

    if id(value) in seen or depth > _DEEPEST or isinstance(value, type | type(sys)):
        return
    seen.add(id(value))
    if name := translation.name_of(value):
        if name == "Compose" or is_whole:
            yield from _transforms(path, value, channels)
        else:
            yield StepReport(path, name, False, "it is not inside a Compose")
        return
    if type(value) in (list, tuple, dict):
        items = value.items() if type(value) is dict else enumerate(value)
        members = [(f"{path}[{key!r}]", each) for key, each in items] if len(value) <= _MOST_ITEMS else []
    else:
        attributes = vars(value) if type(value).__dictoffset__ else {}
        members = [(f"{path}.{key}", each) for key, each in attributes.items()]
    if any(base.__name__ == "MNIST" for base in type(value).__mro__):
        channels = 1
    is_wrapper = type(value) in (list, tuple) or datasets.name_of(value) in ("Subset", "ConcatDataset")
    for inner, each in members:
        yield from _search(inner, each, channels, is_whole, seen, depth + (not is_wrapper))


def _transforms(path: str, transform: Any, channels: int) -> Iterator[StepReport]:
    """It assumes that the transform gets a Pillow image, and that a step in Python keeps the kind of its input."""
    from spawnloader._compat import vision_internals
    from spawnloader._pipelines.chains import recognition
    from spawnloader._pipelines.engine import image_types, unchanged
    from spawnloader._pipelines.libraries import translation

    def flatten(path: str, transform: Any) -> Iterator[tuple[str, Any]]:
        is_compose = translation.name_of(transform) == "Compose"
        if not (is_compose and (children := vision_internals.children_of(transform))):
            yield path, transform
            return
        try:
            unchanged.check_class(type(transform))
        except Unsupported:
            yield path, transform
            return
        for position, child in enumerate(children):
            yield from flatten(f"{path}.transforms[{position}]", child)

    paths, transforms = zip(*flatten(path, transform), strict=True)
    recogniser, position = recognition.Recogniser(), 0
    kind: image_types.ImageType | None = image_types.ImageType(image_types.PILLOW, channels)
    reason = ""
    while position < len(transforms):
        match = recogniser.match(transforms[position:], kind) if kind else recognition.NO_TYPE
        if match.chain is None:
            name = translation.name_of(transforms[position])
            why = reason or (match.reason if name or kind else "it has no native form")
            yield StepReport(paths[position], recognition.display_name(transforms[position]), False, why)
            if any(
                base.__name__ in ("ToTensor", "ToDtype", "ConvertImageDtype")
                for base in type(transforms[position]).__mro__
            ):
                kind = None
            position, reason = position + 1, ""
            continue
        for each in range(position, position + match.length):
            yield StepReport(paths[each], recognition.display_name(transforms[each]), True, "")
        recipe = match.chain.recipe
        kind = (
            image_types.ImageType(match.chain.form, len(recipe.table) // 256) if recipe.item.name == "uint8" else None
        )
        position, reason = position + match.length, match.reason
