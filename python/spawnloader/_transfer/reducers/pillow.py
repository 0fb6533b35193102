"""Reduces Pillow's fonts, and an image that is unread or has several frames, to a way of opening them again.

Pillow's own way decodes the image in the trainer, and keeps only the current frame.
"""

import io
import os
from typing import Any

from PIL import ImageFile, ImageFont

from spawnloader._core.errors import TransferError
from spawnloader._transfer import context, own_ways, registry
from spawnloader._transfer.reducers import file_paths

# `draft` changes these, and nothing tells its arguments.
_DRAFTED = ("tile", "_size", "_mode", "mode", "decoderconfig")
_SAMPLE_TEXT = bytes(range(32, 127)).decode()


def _reduce(image: Any) -> Any:
    own = vars(image)
    file = own.get("fp") or own.get("_fp")
    is_unread = own.get("_im", own.get("im")) is None
    # Pillow replaces a file that it has closed by an object that raises on any use.
    if file is None or type(file).__name__ == "DeferredError" or getattr(file, "closed", False):
        return NotImplemented
    if not (is_unread or getattr(image, "is_animated", False)):
        return NotImplemented
    names = ("info", "filename", *(_DRAFTED if image.format in ("JPEG", "MPO") and is_unread else ()))
    left_out = own_ways.LeftOut(
        context.current().part(own_ways.LeftOutAttributes).of(image, ()).defaults,
        {name: own[name] for name in names if name in own},
    )
    return _open, (type(image), file, image.tell()), left_out, None, None, own_ways.fill_left_out


def _open(kind: Any, file: Any, frame: int) -> Any:
    file.seek(0)
    image = kind(file)
    if frame != image.tell():
        image.seek(frame)
    return image


def _reduce_outline_font(font: Any) -> Any:
    """Pillow's own way reads a font's file object again, from its end."""
    source = io.BytesIO(font.font_bytes) if hasattr(font, "font_bytes") else font.path
    return type(font), (source, font.size, font.index, font.encoding, font.layout_engine)


def _reduce_bitmap_font(font: Any) -> Any:
    if hasattr(font, "file"):
        return ImageFont.load, (file_paths.of_name(os.path.splitext(font.file)[0] + ".pil", is_kept_open=False),)
    load_default = getattr(ImageFont, "load_default_imagefont", ImageFont.load_default)
    if bytes(font.getmask(_SAMPLE_TEXT)) != bytes(load_default().getmask(_SAMPLE_TEXT)):
        raise TransferError("it was not loaded from a file")
    return load_default, ()


registry.register(ImageFont.FreeTypeFont, _reduce_outline_font, "reopened", "with its default variation")
registry.register(ImageFont.ImageFont, _reduce_bitmap_font, "reopened")
registry.register(ImageFile.ImageFile, _reduce, "reopened", "without changes to the current frame's pixels")
