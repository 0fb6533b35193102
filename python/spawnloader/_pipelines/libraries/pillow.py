"""Makes Pillow's images lazy: those that are loaded from a file, and those that are resized or warped.

The hooked methods run Pillow's own Python code, on an image whose core only records what is asked of it. So the checks
of arguments, `info`, warnings and errors are those of whichever Pillow is installed.
"""

import contextlib
import weakref
from typing import Any

from PIL import Image, ImageFile

from spawnloader._compat import vision_internals
from spawnloader._pipelines.engine import hooks, unchanged
from spawnloader._pipelines.engine.hooks import Hook, are_on
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.lazy import images
from spawnloader._pipelines.lazy.calls import CHANNELS
from spawnloader._pipelines.lazy.evaluator import Evaluator
from spawnloader._pipelines.lazy.images import CORE, LazyCore, core_of
from spawnloader._pipelines.lazy.origins import Origin, Raster
from spawnloader._pipelines.libraries import pillow_files

_LAZY_METHODS = ("convert", "copy", "crop", "reduce", "resize", "transpose")
# Pillow resizes or warps a smaller image in less time than it takes to get at its pixels.
_LEAST_PIXELS_TO_COPY = 128 * 128


class Library:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._images = images.LazyImages()
        self._files = pillow_files.FileReader(evaluator)
        self._refused: weakref.ref[Any] | None = None  # The latest file that was left to Pillow.
        self._hooks: list[Hook] = []
        self._hooked_classes: set[type] = set()
        try:
            unchanged.check_image_code()
        except Unsupported:
            return
        self._hooks += [hooks.hook(Image.Image, name, self._lazily) for name in _LAZY_METHODS]
        self._hooks.append(hooks.hook(Image.Image, "tobytes", self._tobytes))
        if vision_internals.WARP_METHOD in vars(Image.Image):
            self._hooks.append(hooks.hook(Image.Image, vision_internals.WARP_METHOD, self._warping))
        self._hooks += [hooks.hook(cls, "load", self._loading(cls)) for cls in (Image.Image, ImageFile.ImageFile)]

    def hooks(self) -> list[Hook]:
        """Pillow imports a format's class when it first meets such a file."""
        for cls in pillow_files.loaded_classes() - self._hooked_classes if self._hooks else ():
            self._hooked_classes.add(cls)
            if "load" in vars(cls) and pillow_files.is_unchanged(cls):
                self._hooks.append(hooks.hook(cls, "load", self._loading(cls)))
                if pillow_files.reads_when_opened(cls):
                    self._hooks.append(hooks.hook(cls, vision_internals.OPEN_METHOD, self._opening))
        return self._hooks

    def finish(self) -> None:
        self._files.finish()
        self._images.finish()

    def lazy_core(self, image: Any) -> LazyCore | None:
        """It first loads a file lazily, if it is unread and that gives no error or warning."""
        if vars(image).get(CORE, 0) is None and not (self._refused and self._refused() is image):
            if not (self._is_installed() and (origin := self._files.read(image))):
                self._refused = weakref.ref(image)
                return None
            lazy = LazyCore(self._evaluator, origin)
            self._images.add(image, lazy)
            if image.mode == "P":
                lazy.palette = Image.new("P", (1, 1), None).im
                Image.Image.load(_twin(image, lazy.palette))  # It hands the palette to the core.
            elif image.palette is not None or image.mode == "PA":
                lazy.real()
                Image.Image.load(image)
            pillow_files.finish_loading(image)
        return core_of(image)

    def _is_installed(self) -> bool:
        """Only then is `finish` called after this batch."""
        return bool(self._hooks) and vars(Image.Image)[self._hooks[0].name] is self._hooks[0].replacement

    def _loading(self, cls: type) -> Any:
        def make(original: Any) -> Any:
            def load(image: Any, *arguments: Any, **keywords: Any) -> Any:
                if not arguments and not keywords and are_on(self._evaluator):
                    # A subclass that has begun its own loading must be left to finish it.
                    lazy = self.lazy_core(image) if type(image).load is load else core_of(image)
                    if lazy is not None:
                        return images.LazyPixelAccess(lazy)
                return original(image, *arguments, **keywords)

            return load

        return make

    def _opening(self, original: Any) -> Any:
        def open_file(image: Any) -> Any:
            if are_on(self._evaluator):
                self._files.remember(image)
            return original(image)

        return open_file

    def _lazily(self, original: Any) -> Any:
        may_copy = original.__name__ == "resize"

        def method(image: Any, *arguments: Any, **keywords: Any) -> Any:
            lazy = self.lazy_core(image) if are_on(self._evaluator) and _is_pillows(image) else None
            if lazy is None and may_copy:
                lazy = self._copy_for_resampling(image, arguments[1] if arguments[1:] else keywords.get("resample"))
            if lazy is None:
                return original(image, *arguments, **keywords)
            result = original(_twin(image, lazy), *arguments, **keywords)
            if type(core := vars(result)[CORE]) is LazyCore:
                self._images.add(result, core)
            return result

        return method

    def _warping(self, original: Any) -> Any:
        def warp(target: Any, box: Any, image: Any, method: Any, data: Any, resample: Any, *rest: Any) -> None:
            if are_on(self._evaluator) and _is_pillows(image) and not images.has_new_palette(target):
                lazy = self.lazy_core(image) or self._copy_for_resampling(image, resample)
                if lazy is not None and self._is_installed():
                    core = images.WarpTarget(vars(target)[CORE])
                    with contextlib.suppress(Exception):  # The call below raises it again.
                        original(_twin(target, core), box, _twin(image, lazy), method, data, resample, *rest)
                    if core.result is not None:
                        return self._images.add(target, core.result)
            original(target, box, image, method, data, resample, *rest)
            return None

        return warp

    def _copy_for_resampling(self, image: Any, resample: Any) -> LazyCore | None:
        if not (are_on(self._evaluator) and self._is_installed() and _is_pillows(image) and image.mode in CHANNELS):
            return None
        core = vars(image).get(CORE)
        is_large = image.width * image.height >= _LEAST_PIXELS_TO_COPY
        is_smooth = resample is None or (isinstance(resample, int) and resample != 0)
        if not (
            is_large
            and is_smooth
            and not getattr(image, "tile", None)
            and vision_internals.is_core_of(core, image)
            and image.palette is None
        ):
            return None
        return LazyCore(
            self._evaluator, Origin(image.mode, image.size, Raster(image.mode, image.size, image.tobytes()))
        )

    def _tobytes(self, original: Any) -> Any:
        def tobytes(image: Any, *arguments: Any, **keywords: Any) -> Any:
            is_plain = not arguments and not keywords and are_on(self._evaluator) and _is_pillows(image)
            lazy = self.lazy_core(image) if is_plain else None
            if lazy is None or lazy.was_read:
                return original(image, *arguments, **keywords)
            lazy.was_read = True
            return bytes(self._evaluator.raster(lazy.origin, lazy.calls).packed())

        return tobytes


def _twin(image: Any, core: Any) -> Any:
    """The same image over another core."""
    twin = object.__new__(Image.Image)
    vars(twin).update(vars(image))
    vars(twin)[CORE] = core
    return twin


def _is_pillows(image: Any) -> bool:
    """A subclass of the user's may override what a method calls."""
    return type(image) is Image.Image or pillow_files.is_unchanged(type(image))
