"""Opens an `ImageFolder`'s files. It imports Pillow only for one that is not a plain JPEG."""

import contextlib
import importlib
import io
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from spawnloader import _vision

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


def most_pixels(settings: PillowSettings | None = None) -> int:
    """Pillow warns of any larger image, or refuses it."""
    limit = settings[_SETTINGS[0]] if settings else getattr(sys.modules.get("PIL.Image"), "MAX_IMAGE_PIXELS", None)
    return _NO_LIMIT if limit is None else int(min(limit, _NO_LIMIT))


@contextlib.contextmanager
def applied(settings: PillowSettings | None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for (module_name, name), value in (settings or {}).items():
            module = importlib.import_module(module_name)
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        yield


def read(path: Any) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def open_jpeg(data: bytes, limit: int, settings: PillowSettings | None) -> _vision.Jpeg | None:
    jpeg = _vision.open_jpeg(data, limit)
    if jpeg is not None and jpeg.has_metadata:
        from PIL import Image

        with applied(settings):
            # Pillow parses the metadata, and its errors and warnings are the user's to see.
            if Image.open(io.BytesIO(data)).format != "JPEG":
                return None
    return jpeg


def decode_with_pillow(path: Any, settings: PillowSettings | None) -> Any:
    """As torchvision's `pil_loader`. It reads the file again, since some decoders take another way for real files."""
    from PIL import Image

    with applied(settings), open(path, "rb") as file:
        return Image.open(file).convert("RGB")


def pixels_of(image: Any, box: tuple[int, int, int, int]) -> Any:
    """A part of an "L" or "RGB" image of Pillow, by channel, row and column."""
    if box != (0, 0, *image.size):
        image = image.crop(box)
    width, height = image.size
    return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, -1).transpose(2, 0, 1)
