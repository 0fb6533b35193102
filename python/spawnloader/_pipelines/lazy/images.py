"""A lazy image is an ordinary image of Pillow that lacks its core attribute, and holds a `LazyCore` instead.

Any use of its pixels reaches a descriptor on the class, which computes them and makes the image an ordinary one. When
the batch is finished, the same happens to every lazy image that is still alive, and the descriptor is removed.
"""

import functools
import weakref
from typing import Any

from PIL import Image

from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import library_probes, steps
from spawnloader._pipelines.lazy.calls import CHANNELS, PLANES, Call, Size
from spawnloader._pipelines.lazy.evaluator import Calls, Evaluator
from spawnloader._pipelines.lazy.origins import Origin

CORE = vision_internals.core_attribute()
_LAZY_CORE = "_spawnloader_core"
_FILTERS = dict(enumerate(steps.PILLOW_FILTERS))
_FLIPS = {0: steps.Flip(True), 1: steps.Flip(False)}
_COEFFICIENTS = {0: 6, 2: 8}  # Of an affine and of a perspective transform.
_SWAPS_SIDES = (2, 4, 5, 6)
_LONGEST_SIDE = 1 << 15
_MOST_CALLS = 32


class LazyCore:
    """Stands for a core image. It records the calls that cannot fail, and passes on all others.

    Only Pillow's own `copy`, `crop`, `resize`, `reduce`, `transpose`, `transform` and `convert` ever get to see one.
    They call its methods, and never hand it to C code.
    """

    readonly = 0

    def __init__(self, evaluator: Evaluator, origin: Origin, calls: Calls = (), palette: Any = None) -> None:
        """For the mode "P", `palette` is a core image of one pixel that has the palette."""
        self.evaluator, self.origin, self.calls, self.palette = evaluator, origin, calls, palette
        last = calls[-1] if calls else origin
        self.mode, self.size = last.mode, last.size
        self.core: Any = None  # Once it is set, the user's code may have drawn on it.
        self.was_read = False

    def real(self) -> Any:
        if self.core is None:
            raster = self.evaluator.raster(self.origin, self.calls)
            core = raster.core().copy() if raster is self.origin.raster and not raster.is_packed else raster.core()
            if self.palette is not None:
                core, pixels = self.palette.crop((0, 0, *self.size)), core
                core.paste(pixels, (0, 0, *self.size))
            if self.core is None:  # Another thread may have been quicker.
                self.core = core
        return self.core

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "core" not in vars(self):
            raise AttributeError(name)
        return getattr(self.real(), name)

    def _then(self, name: str, arguments: tuple[Any, ...], size: Size | None, step: Any = None, mode: str = "") -> Any:
        """With a size of None, the call is made at once."""
        if size is None or self.core is not None or len(self.calls) == _MOST_CALLS:
            return getattr(self.real(), name)(*arguments)
        call = Call(name, arguments, mode or self.mode, size, step if self.mode in PLANES else None)
        return LazyCore(self.evaluator, self.origin, (*self.calls, call), self.palette)

    def _holds(self, box: Any, types: tuple[type, ...] = (int,)) -> bool:
        is_plain = type(box) is tuple and len(box) == 4 and all(type(each) in types for each in box)
        return is_plain and 0 <= box[0] < box[2] <= self.size[0] and 0 <= box[1] < box[3] <= self.size[1]

    def pixel_access(self, *_: Any) -> None:
        """`load` asks for it, and the methods that see this object drop the result."""

    def copy(self) -> Any:
        if self.core is not None:
            return self.core.copy()
        return LazyCore(self.evaluator, self.origin, self.calls, self.palette)

    def crop(self, box: Any) -> Any:
        if not self._holds(box):
            return self._then("crop", (box,), None)
        width, height = box[2] - box[0], box[3] - box[1]
        return self._then("crop", (box,), (width, height), steps.Crop((box[1], box[0], height, width)))

    def resize(self, *arguments: Any) -> Any:
        size: Any
        size, number, box = arguments if len(arguments) == 3 else ((), 0, ())
        if not (_is_size(size) and isinstance(number, int) and self._holds(box, (int, float))):
            return self._then("resize", arguments, None)
        if not _works(self.mode, "resize", (1, 1), int(number)):
            return self._then("resize", arguments, None)
        name = _FILTERS.get(number, "") if self.mode in PLANES and box == (0, 0, *self.size) else ""
        resizer = name and library_probes.known_pillow_resizer(name)
        step = steps.Scale(size[::-1], name, resizer) if resizer else None
        return self._then("resize", (size, int(number), box), size, step)

    def reduce(self, *arguments: Any) -> Any:
        factors: Any
        box: Any
        factors, box = arguments if len(arguments) == 2 else ((), ())
        if not (_is_size(factors) and self._holds(box) and _works(self.mode, "reduce", (2, 2), (0, 0, 2, 2))):
            return self._then("reduce", arguments, None)
        return self._then("reduce", arguments, (-((box[0] - box[2]) // factors[0]), -((box[1] - box[3]) // factors[1])))

    def transpose(self, method: Any) -> Any:
        if not (isinstance(method, int) and _works(self.mode, "transpose", int(method))):
            return self._then("transpose", (method,), None)
        size = self.size[::-1] if method in _SWAPS_SIDES else self.size
        return self._then("transpose", (int(method),), size, _FLIPS.get(method))

    def convert(self, mode: Any, *rest: Any) -> Any:
        is_plain = type(mode) is str and mode not in ("P", "PA") and all(isinstance(each, int) for each in rest)
        if not (is_plain and self.palette is None and _works(self.mode, "convert", mode, *map(int, rest))):
            return self._then("convert", (mode, *rest), None)
        is_native = self.mode in CHANNELS and mode in CHANNELS and library_probes.greys_like_pillow()
        step = steps.Grayscale(CHANNELS[mode]) if is_native and mode != self.mode else None
        return self._then("convert", (mode, *map(int, rest)), self.size, step, mode)

    def warped(self, size: Size, method: Any, data: Any, number: Any, fill: Any) -> "LazyCore | None":
        """What `transform` makes of it, in an image of the colour `fill`. Returns None if Pillow must do that."""
        is_plain = isinstance(method, int) and isinstance(number, int) and type(data) in (list, tuple)
        if not (is_plain and len(data) == _COEFFICIENTS.get(method) and _is_size(size) and self.mode in PLANES):
            return None
        if not all(isinstance(each, int | float) and abs(each) < 1e100 for each in data):
            return None
        if self.core is not None or len(self.calls) == _MOST_CALLS or not library_probes.warps_like_pillow(int(number)):
            return None
        data = tuple(map(float, data))
        affine = steps.Affine(data[:6], _FILTERS[number], fill if type(fill) is tuple else (fill,) * 3)
        step = steps.Warp(affine, size[::-1], data[6:] or None)
        warped: LazyCore = self._then("transform", (size, int(method), data, int(number), 1, fill), size, step)
        return warped


class WarpTarget:
    """Stands for the new core image of one colour into which Pillow's `transform` writes."""

    readonly = 0

    def __init__(self, core: Any) -> None:
        self._core = core
        self.result: LazyCore | None = None

    def pixel_access(self, *_: Any) -> None:
        """`load` asks for it, and `transform` drops the result."""

    def transform(self, box: Any, source: LazyCore, method: Any, data: Any, number: Any, clears: bool) -> None:
        if box == (0, 0, *self._core.size) and self._core.mode == source.mode:
            fill = 0 if clears else self._core.getpixel((0, 0))
            self.result = source.warped(self._core.size, method, data, number, fill)

    transform2 = transform  # Its name up to Pillow 10.


def _is_size(size: Any) -> bool:
    is_pair = type(size) is tuple and len(size) == 2
    return is_pair and all(type(each) is int and 0 < each <= _LONGEST_SIDE for each in size)


@functools.lru_cache(maxsize=256)
def _works(mode: str, name: str, *arguments: Any) -> bool:
    """Whether Pillow has this call for this mode."""
    try:
        getattr(Image.new(mode, (2, 2)).im, name)(*arguments)
    except Exception:
        return False
    return True


def core_of(image: Any) -> LazyCore | None:
    """None unless the image is lazy. A palette that has been changed needs the real core."""
    attributes = vars(image)
    lazy: LazyCore | None = attributes.get(_LAZY_CORE)
    return lazy if lazy and lazy.core is None and CORE not in attributes and not has_new_palette(image) else None


def has_new_palette(image: Any) -> bool:
    return bool(image.palette and image.palette.dirty)


def _make_ordinary(image: Any) -> None:
    attributes = vars(image)
    if (lazy := attributes.get(_LAZY_CORE)) is not None:
        if CORE not in attributes:
            attributes.setdefault(CORE, lazy.real())
        attributes.pop(_LAZY_CORE, None)


class _ComputeOnUse:
    """It has no `__set__`, so an image that has its core never reaches it."""

    def __get__(self, image: Any, owner: Any = None) -> Any:
        if image is None:
            return self
        _make_ordinary(image)
        if CORE not in vars(image):
            raise AttributeError(CORE)
        return vars(image)[CORE]


class LazyPixelAccess:
    """What `load` returns for a lazy image. Most callers drop it."""

    def __init__(self, lazy: LazyCore) -> None:
        self._lazy = lazy

    @functools.cached_property
    def _access(self) -> Any:
        return self._lazy.real().pixel_access(0)

    def __getitem__(self, place: Any) -> Any:
        return self._access[place]

    def __setitem__(self, place: Any, colour: Any) -> None:
        self._access[place] = colour


class LazyImages:
    """Those of the batch that is being fetched."""

    def __init__(self) -> None:
        self._made: list[weakref.ref[Any]] = []

    def add(self, image: Any, lazy: LazyCore) -> None:
        _cores.add(lazy)
        if CORE not in vars(Image.Image):
            setattr(Image.Image, CORE, _ComputeOnUse())
        self._made.append(weakref.ref(image))
        vars(image)[_LAZY_CORE] = lazy
        del vars(image)[CORE]
        lazy.evaluator.uses += 1

    def finish(self) -> None:
        while self._made:
            if (image := self._made.pop()()) is not None:
                _make_ordinary(image)
        # A core outlives its image in a `LazyPixelAccess`, or in a copy of its attributes, which needs the descriptor.
        for lazy in (left := list(_cores)):
            lazy.real()
        if not left and type(vars(Image.Image).get(CORE)) is _ComputeOnUse:
            delattr(Image.Image, CORE)


_cores: weakref.WeakSet[LazyCore] = weakref.WeakSet()
