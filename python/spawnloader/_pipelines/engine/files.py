"""Reads files, and the settings that change what Pillow makes of them. It does not import Pillow."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

# The module variables with which programs change what Pillow reads.
_SETTINGS = (
    ("PIL.Image", "MAX_IMAGE_PIXELS"),
    ("PIL.ImageFile", "LOAD_TRUNCATED_IMAGES"),
    ("PIL.PngImagePlugin", "MAX_TEXT_CHUNK"),
    ("PIL.PngImagePlugin", "MAX_TEXT_MEMORY"),
    ("PIL.TiffImagePlugin", "READ_LIBTIFF"),
    ("PIL.BmpImagePlugin", "USE_RAW_ALPHA"),
)
_NO_LIMIT = 2**62

PillowSettings = dict[tuple[str, str], Any]


def pillow_settings() -> PillowSettings:
    """This process's, for a host that does not get them from the script."""
    return {
        (module, name): getattr(sys.modules[module], name)
        for module, name in _SETTINGS
        if hasattr(sys.modules.get(module), name)
    }


def settings_for(plugin: str) -> PillowSettings:
    """All that may change what this module of Pillow makes of a file."""
    return {(module, name): getattr(sys.modules[module], name) for module, name in _names_for(plugin)}


@functools.cache
def _names_for(plugin: str) -> tuple[tuple[str, str], ...]:
    constants = vars(sys.modules[plugin]).items()
    own = [(plugin, name) for name, value in constants if name.isupper() and isinstance(value, int | str | None)]
    return *_SETTINGS[:2], *own


def most_pixels(settings: PillowSettings | None = None) -> int:
    """Pillow warns of any larger image, or refuses it."""
    limit = settings[_SETTINGS[0]] if settings else getattr(sys.modules.get("PIL.Image"), "MAX_IMAGE_PIXELS", None)
    return _NO_LIMIT if limit is None else int(min(limit, _NO_LIMIT))


@contextlib.contextmanager
def applied(settings: PillowSettings | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for (module_name, name), value in (settings or {}).items():
            module = importlib.import_module(module_name)
            if (present := getattr(module, name)) != value:
                stack.callback(setattr, module, name, present)
                setattr(module, name, value)
        yield


def read(path: Any) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def render_image(program: Any, image: Any, out: Any, interleaved: bool) -> bool:
    """Carries out the program's latest rendering on an ordinary image of Pillow. It copies only what it needs."""
    box = program.source_box()
    return box is not None and program.render(_pixels_of(image, box), out, interleaved, (), 0) is not None


def _pixels_of(image: Any, box: tuple[int, int, int, int]) -> Any:
    """A part of an "L" or "RGB" image of Pillow, by channel, row and column."""
    if box != (0, 0, *image.size):
        image = image.crop(box)
    width, height = image.size
    return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, -1).transpose(2, 0, 1)
