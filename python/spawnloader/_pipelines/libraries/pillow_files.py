"""Puts an image that `Image.open` has returned into the state that `load` would leave, apart from its pixels.

For a plain JPEG file that takes no decoding. Any other file is opened again from its bytes and loaded by Pillow, and
what that changes in the second image's attributes is done to the first. The cache keeps those changes with the pixels,
under a key that also covers the attributes before and Pillow's settings.
"""

import contextlib
import io
import marshal
import pickle
import sys
import weakref
from time import perf_counter
from typing import Any, NamedTuple

from PIL import Image

from spawnloader import _vision
from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import files, hooks, library_probes, unchanged
from spawnloader._pipelines.engine.held_warnings import HeldWarnings
from spawnloader._pipelines.lazy.calls import CHANNELS, Size
from spawnloader._pipelines.lazy.evaluator import Evaluator
from spawnloader._pipelines.lazy.origins import JpegOrigin, Origin, Raster

# Loading a still image of these formats changes nothing that is not plain data, except as `finish_loading` does.
_FORMATS = "Avif Bmp Gif Jpeg Jpeg2K Mpo Pcx Png Ppm Qoi Sgi Tga Tiff WebP"
_CLASSES = {f"PIL.{name}ImagePlugin": f"{name}ImageFile" for name in _FORMATS.split()}
_PLAIN = (type(None), bool, int, float, str, bytes, tuple, list, dict)
_SAMPLES = {"L": 1, "P": 1, "LA": 2, "RGB": 3, "RGBA": 4}  # Of the PNG files that the extension decodes.
# Pillow decodes a smaller image in less time than it takes to open it again.
_LEAST_PIXELS = 48 * 48
_LARGEST_FILE = 256 << 20
_ORIENTATION = 274


class Loading(NamedTuple):
    """What loading a file does to its image."""

    mode: str
    size: Size
    changes: dict[str, Any]
    position: int  # In the file, afterwards.


def loaded_classes() -> set[type]:
    found = (getattr(sys.modules.get(module), name, None) for module, name in _CLASSES.items())
    return {cls for cls in found if isinstance(cls, type)}


def is_unchanged(cls: type) -> bool:
    """Whether it is the class of one of the formats above, as Pillow defines it."""
    if _CLASSES.get(cls.__module__) != cls.__name__:
        return False
    if cls not in _verdicts:
        _verdicts[cls] = unchanged.library_name(cls, "PIL.") != "" and unchanged.holds(unchanged.check_format, cls)
    return _verdicts[cls]


_verdicts: dict[type, bool] = {}


def reads_when_opened(cls: type) -> bool:
    return cls.__name__ in ("AvifImageFile", "WebPImageFile")


def finish_loading(image: Any) -> None:
    if image.format == "TIFF":
        image.load_end()  # It reads the tags that would be out of reach once the file is closed.
    vision_internals.let_go_of_file(image)


def _read_all(file: Any) -> bytes | None:
    """Leaves the position as it is. Returns None where Pillow is to meet the error."""
    try:
        position = file.tell()
        try:
            if file.seek(0, io.SEEK_END) > _LARGEST_FILE:
                return None
            file.seek(0)
            return bytes(file.read())
        finally:
            file.seek(position)
    except Exception:
        return None


class FileReader:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._contents: dict[int, tuple[weakref.ref[Any], bytes | None]] = {}  # By the id of their image.
        _verdicts.clear()

    def remember(self, image: Any) -> None:
        """For a format that is read when it is opened, since the file may be another by the time of `load`."""
        if self._evaluator.cache is not None and isinstance(image.fp, io.IOBase):
            self._contents[id(image)] = weakref.ref(image), _read_all(image.fp)

    def finish(self) -> None:
        self._contents.clear()

    def read(self, image: Any) -> Origin | None:
        """Returns None, and leaves the image as it is, if Pillow must load it. Otherwise call `finish_loading`."""
        cls, attributes = type(image), vars(image)
        if not is_unchanged(cls) or not isinstance(attributes.get("fp"), io.IOBase):
            return None
        if any(map(callable, attributes.values())) or any(_has_foreign_decoder(tile[0]) for tile in image.tile or ()):
            return None
        is_jpeg, is_other = _may_be_plain_jpeg(image), self._is_worth_opening_again(image)
        if not (is_jpeg or is_other):
            return None
        began = perf_counter()
        if reads_when_opened(cls):
            reference, data = self._contents.pop(id(image), (None, None))
            data = data if reference and reference() is image else None
        else:
            data = _read_all(image.fp)
        self._evaluator.times.read += perf_counter() - began
        if data is None:
            return None
        jpeg = JpegOrigin.open(data, files.most_pixels(), self._evaluator.cache) if is_jpeg else None
        if jpeg and (jpeg.mode, jpeg.size) == (image.mode, image.size):
            image.tile, image.readonly, image.map = [], 0, None
            image.fp.seek(len(data))
            return jpeg
        return self._read_other(image, data) if is_other else None

    def _is_worth_opening_again(self, image: Any) -> bool:
        if image.width * image.height < _LEAST_PIXELS or vars(image).get("is_animated"):
            return False
        # Pillow maps such a file into memory, in most modes.
        is_raw = image.tile and image.tile[0][0] == "raw" and not reads_when_opened(type(image))
        if (is_raw and image.mode != "RGB") or (image.format == "TIFF" and image.tag_v2.get(_ORIENTATION, 1) != 1):
            return False
        return _may_be_plain_png(image) or self._evaluator.cache is not None

    def _read_other(self, image: Any, data: bytes) -> Origin | None:
        cache, state = self._evaluator.cache, _state_of(image)
        origin = _FileOrigin(image, data)
        if cache is not None:
            origin.key = cache.key(
                data, repr((type(image), origin.settings, *state)).encode() + b"".join(state.values())
            )
        if cache is not None and origin.key and (known := cache.find(origin.key)):
            origin.note = known[0]
        else:
            began = perf_counter()
            origin.check(state)
            self._evaluator.times.decode += perf_counter() - began
            if not origin.note:
                return None
        origin.mode, origin.size, changes, position = pickle.loads(origin.note)
        attributes = vars(image)
        for name, value in changes.items():
            if type(value) is dict and type(attributes.get(name)) is dict:  # The user's code may hold `info`.
                attributes[name].clear()
                attributes[name].update(value)
            else:
                attributes[name] = value
        if not reads_when_opened(type(image)):
            image.fp.seek(position)
        return origin


class _FileOrigin(Origin):
    def __init__(self, image: Any, data: bytes) -> None:
        super().__init__(image.mode, image.size, None)
        self._class, self._data = type(image), data
        self._draft = vision_internals.draft_of(image) if image.format == "JPEG" else {}
        self.settings = files.settings_for(self._class.__module__)

    def _open(self) -> Any:
        twin = self._class(io.BytesIO(self._data))
        vars(twin).update(self._draft)
        if "tile" in self._draft:
            twin.tile = list(twin.tile)
        return twin

    def _load(self, twin: Any) -> Raster:
        mode, size = twin.mode, twin.size
        if _may_be_plain_png(twin) and (samples := _vision.decode_png(self._data, _SAMPLES[mode], *size[::-1])):
            vision_internals.load_without_pixels(twin)
            return Raster(mode, size, samples)
        twin.load()
        return Raster(twin.im.mode, twin.im.size, twin.im, False)

    def check(self, state: dict[str, bytes]) -> None:
        """Decodes the file. It sets `note` only if that gives no error or warning, and can be repeated from a note."""
        with contextlib.suppress(Exception), hooks.suspended(), HeldWarnings() as warnings:
            if self._class.format == "GIF" and self._open().is_animated:
                return
            twin = self._open()
            warnings.held.clear()  # Opening the user's image has given them.
            file, before = twin.fp, dict(vars(twin))
            if _state_of(twin) != state:
                return
            raster = self._load(twin)
            after = _state_of(twin)
            objects = vars(twin).keys() - after.keys() - vision_internals.LOADED_APART
            if warnings.held or (twin.fp is not None) != vision_internals.keeps_file(twin):
                return
            if any(vars(twin)[name] is not before.get(name) for name in objects):
                return
            if raster[:2] == (twin.mode, twin.size) and before.keys() <= vars(twin).keys():
                changes = {name: vars(twin)[name] for name, value in after.items() if state.get(name) != value}
                position = len(self._data) if file.closed else file.tell()
                self.raster, self.note = raster, pickle.dumps(tuple(Loading(*raster[:2], changes, position)))

    def decode(self) -> Raster:
        with hooks.suspended(), HeldWarnings(), files.applied(self.settings):
            return self._load(self._open())


def _state_of(image: Any) -> dict[str, bytes]:
    """The attributes that are plain data, each in a form that is equal only for equal values."""
    state = {}
    for name, value in vars(image).items():
        if type(value) in _PLAIN and name not in vision_internals.LOADED_APART:
            if name == "tile" and value:  # That of JPEG 2000 ends with the file's descriptor and length.
                value = [(*tile[:3], tile[3][:3] if tile[0] == "jpeg2k" else tile[3]) for tile in value]
            try:
                state[name] = marshal.dumps(value, 2)  # Later versions depend on reference counts.
            except ValueError:
                state[name] = repr(value).encode(errors="backslashreplace")
    return state


def _has_foreign_decoder(name: str) -> bool:
    return name in Image.DECODERS and unchanged.is_foreign(Image.DECODERS[name])


def _may_be_plain_jpeg(image: Any) -> bool:
    """Whether it is as `Image.open` left it. Of an MPO file, that is the first picture."""
    return (
        image.format in ("JPEG", "MPO")
        and image.mode in CHANNELS
        and [tuple(tile) for tile in image.tile] == [("jpeg", (0, 0, *image.size), 0, (image.mode, ""))]
        and not image.decoderconfig
        and unchanged.holds(library_probes.check_decoding)
    )


def _may_be_plain_png(image: Any) -> bool:
    return (
        image.format == "PNG"
        and image.mode in _SAMPLES
        and [(tile[0], tile[1], tile[3]) for tile in image.tile] == [("zip", (0, 0, *image.size), image.mode)]
        and "loop" not in image.info  # It is no APNG file.
        and library_probes.decodes_png_like_pillow()
    )
