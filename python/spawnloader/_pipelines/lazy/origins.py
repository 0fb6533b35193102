"""Where the pixels of a lazy image come from. It imports Pillow only when Pillow has work to do."""

import functools
import marshal
from typing import Any, NamedTuple

import numpy as np

from spawnloader import _vision
from spawnloader._pipelines.cache.view import CacheView
from spawnloader._pipelines.lazy.calls import PLANES, Size


class Raster(NamedTuple):
    """Pixels that nobody changes."""

    mode: str
    size: Size
    data: Any  # A buffer with what Pillow's `tobytes` gives, or else a core image of Pillow.
    is_packed: bool = True

    def packed(self) -> Any:
        if self.is_packed:
            return self.data
        from spawnloader._compat import vision_internals

        return vision_internals.image_over(self.data).tobytes()

    def core(self) -> Any:
        """For packed data, the result is new."""
        if not self.is_packed:
            return self.data
        from PIL import Image

        image = Image.new(self.mode, self.size, None)
        image.frombytes(np.frombuffer(self.data, np.uint8))
        return image.im

    def array(self) -> Any:
        """By channel, row and column, for a mode that native steps take."""
        (width, height), channels = self.size, PLANES[self.mode]
        return np.ndarray((channels, height, width), np.uint8, self.packed(), 0, (1, width * channels, channels))


@functools.cache
def pixel_size(mode: str) -> float:
    """In bytes, when it is packed."""
    if mode in PLANES:
        return PLANES[mode]
    from PIL import Image

    return len(Image.new(mode, (8, 1)).tobytes()) / 8


class Origin:
    """Pixels that are in memory. Its subclasses stand for files, which are known to decode without an error."""

    key: bytes | None = None  # Of the file's content, if there is a cache.
    note = b""  # What the cache keeps under that key, so that the file need not be checked again.
    is_first_sight: bool | None = None  # None until it has been used.
    is_of_native_batch = False  # Then the work on it is all native, and storing it would be a large part of that.

    def __init__(self, mode: str, size: Size, raster: Raster | None) -> None:
        self.mode, self.size, self.raster = mode, size, raster

    def decodes_in_part(self) -> bool:
        """Whether `take_jpeg` has yet to be used."""
        return False

    def take_jpeg(self) -> _vision.Jpeg | None:
        """A decoder that can skip what is not needed, if there is one."""
        return None

    def decode(self) -> Raster:
        assert self.raster
        return self.raster


class JpegOrigin(Origin):
    """A plain JPEG file."""

    def __init__(self, data: bytes, shape: tuple[int, int, int], has_metadata: bool, jpeg: _vision.Jpeg | None) -> None:
        super().__init__("L" if shape[0] == 1 else "RGB", (shape[2], shape[1]), None)
        self.data, self.has_metadata, self._jpeg = data, has_metadata, jpeg
        self._is_unused = True
        self.note = marshal.dumps((shape, has_metadata))

    @classmethod
    def open(cls, data: bytes, most_pixels: int, cache: CacheView | None) -> "JpegOrigin | None":
        if not data.startswith(b"\xff\xd8"):
            return None
        key = cache.key(data, b"plain JPEG") if cache else None
        if cache and key and (known := cache.find(key)):
            shape, has_metadata = marshal.loads(known[0])
            origin = cls(data, shape, has_metadata, None)
        elif jpeg := _vision.open_jpeg(data, most_pixels):
            origin = cls(data, jpeg.shape, jpeg.has_metadata, jpeg)
        else:
            return None
        origin.key = key
        return origin if origin.size[0] * origin.size[1] <= most_pixels else None

    def decodes_in_part(self) -> bool:
        return self._is_unused

    def take_jpeg(self) -> _vision.Jpeg | None:
        jpeg, self._jpeg, self._is_unused = self._jpeg, None, False
        return jpeg or _vision.open_jpeg(self.data, self.size[0] * self.size[1])

    def decode(self) -> Raster:
        """For a file whose coded data is damaged. Pillow reads past that."""
        from PIL import Image

        image = Image.frombytes(self.mode, self.size, self.data, "jpeg", self.mode, "")
        return Raster(self.mode, self.size, image.im, False)
