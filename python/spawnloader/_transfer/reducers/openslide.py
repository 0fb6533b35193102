"""Reduces a whole-slide image to a way of opening it again."""

from typing import Any

import openslide

from spawnloader._core.pickling import with_attributes
from spawnloader._transfer import registry
from spawnloader._transfer.reducers import file_paths


def _reduce(slide: Any) -> Any:
    attributes = {name: value for name, value in vars(slide).items() if name != "_osr"}
    path = file_paths.of_name(attributes["_filename"], is_kept_open=False)
    return with_attributes(_open, (type(slide), path, slide.level_dimensions, dict(slide.properties)), attributes)


def _open(kind: Any, path: str, sizes: Any, properties: dict[str, str]) -> Any:
    slide = kind.__new__(kind)
    openslide.OpenSlide.__init__(slide, path)
    # OpenSlide keeps no file open, so only this can tell that a relative name still means the same slide.
    if (slide.level_dimensions, dict(slide.properties)) != (sizes, properties):
        raise OSError(f"{path} is not the slide that the trainer has open")
    return slide


registry.register(openslide.OpenSlide, _reduce, "reopened", "with the default tile cache")
