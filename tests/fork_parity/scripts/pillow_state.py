"""Pillow's limits, tables and functions are changed, and the dataset holds images."""

import io

from _workers import show
from PIL import Image, ImageFilter, ImageOps, PngImagePlugin

file = io.BytesIO()
Image.linear_gradient("L").save(file, "PNG")
stamp = Image.new("P", (2, 2), 1)
stamp.putpalette([0, 0, 0, 9, 8, 7])
stamp.info["source"] = "scanner"


def reads():
    try:
        image = Image.open(io.BytesIO(file.getvalue()))
    except Image.DecompressionBombError:
        return "too large"
    sharpened = ImageOps.flip(image).filter(ImageFilter.SHARPEN).getpixel((9, 9))
    known = Image.registered_extensions().get(".scan")
    return sharpened, known, PngImagePlugin.MAX_TEXT_CHUNK, stamp.convert("RGB").getpixel((0, 0)), stamp.info


def main():
    saved = Image.MAX_IMAGE_PIXELS, ImageOps.flip, ImageFilter.SHARPEN.filterargs, PngImagePlugin.MAX_TEXT_CHUNK
    Image.MAX_IMAGE_PIXELS = 100
    show(reads)
    Image.MAX_IMAGE_PIXELS, ImageOps.flip, PngImagePlugin.MAX_TEXT_CHUNK = None, ImageOps.mirror, 7
    ImageFilter.SHARPEN.filterargs = (3, 3), 1, 0, (1,) * 9
    Image.register_extension("PNG", ".scan")
    show(reads)
    Image.MAX_IMAGE_PIXELS, ImageOps.flip, ImageFilter.SHARPEN.filterargs, PngImagePlugin.MAX_TEXT_CHUNK = saved
    del Image.EXTENSION[".scan"]
    show(reads)


main()
