"""Puts off the decoding of a JPEG file that the user's code has opened, until it is known which part is needed.

The image is an ordinary one of Pillow that lacks its core attribute. Any use of its pixels reaches a descriptor on the
class, which has Pillow decode the whole file. Only files that Pillow decodes without an error are deferred.
"""

import io
import sys
from typing import Any

from PIL import Image

from spawnloader import _vision
from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import files

_CORE = vision_internals.core_attribute()
_PENDING = "_spawnloader_pending"
_RAW_MODES = {"L": 1, "RGB": 3}


class Pending:
    """A file whose pixels have not been decoded."""

    def __init__(self, data: bytes, file_mode: str, mode: str, size: tuple[int, int], jpeg: _vision.Jpeg | None):
        self.jpeg = jpeg  # It can be decoded once.
        self._data, self._file_mode, self._mode, self._size = data, file_mode, mode, size

    def decode(self) -> Any:
        image = Image.frombytes(self._file_mode, self._size, self._data, "jpeg", self._file_mode, "")
        return (image if self._mode == self._file_mode else image.convert(self._mode)).im


class _DecodeOnUse:
    """It has no `__set__`, so an image that has its core never reaches it."""

    def __get__(self, image: Any, owner: Any = None) -> Any:
        if image is None:
            return self
        attributes = vars(image)
        if (pending := attributes.get(_PENDING)) is not None:
            attributes.setdefault(_CORE, pending.decode())
            attributes.pop(_PENDING, None)
        if _CORE not in attributes:
            raise AttributeError(_CORE)
        return attributes[_CORE]


def _leave_pending(image: Any, pending: Pending) -> None:
    vars(image)[_PENDING] = pending
    del vars(image)[_CORE]


def is_unread_jpeg(image: Any) -> bool:
    """Whether it is as `Image.open` left it."""
    plugin = sys.modules.get("PIL.JpegImagePlugin")
    return (
        plugin is not None
        and type(image) is plugin.JpegImageFile
        and image.mode in _RAW_MODES
        and [tuple(tile) for tile in image.tile] == [("jpeg", (0, 0, *image.size), 0, (image.mode, ""))]
        and not image.decoderconfig
        and isinstance(image.fp, io.IOBase)
        and vars(image).get(_CORE, 0) is None
        and "transparency" not in image.info
    )


def defer(image: Any, mode: str | None) -> Any:
    """Reads the file of an unread JPEG image. Returns `image.convert(mode)`, or the image itself without a mode.

    Returns None, and leaves the image usable, if Pillow must decode it now.
    """
    try:
        image.fp.seek(0)
        data = bytes(image.fp.read())
    except Exception:  # Pillow will meet the same error.
        return None
    jpeg = _vision.open_jpeg(data, files.most_pixels())
    if jpeg is None or jpeg.shape != (_RAW_MODES[image.mode], image.height, image.width):
        return None
    if _CORE not in vars(Image.Image):
        setattr(Image.Image, _CORE, _DecodeOnUse())  # It stays, since a deferred image may outlive its loader.
    vision_internals.mark_as_loaded(image)
    _leave_pending(image, Pending(data, image.mode, image.mode, image.size, None if mode else jpeg))
    if mode is None:
        return image
    converted = vision_internals.image_without_pixels(image, mode)
    _leave_pending(converted, Pending(data, image.mode, mode, image.size, jpeg))
    return converted


def has_jpeg(image: Any) -> bool:
    attributes = vars(image)
    return _PENDING in attributes and _CORE not in attributes and attributes[_PENDING].jpeg is not None


def take_jpeg(image: Any) -> _vision.Jpeg | None:
    """An image that is used a second time is decoded whole, since it may well be used a third."""
    if not has_jpeg(image):
        return None
    pending: Pending = vars(image)[_PENDING]
    jpeg, pending.jpeg = pending.jpeg, None
    return jpeg
