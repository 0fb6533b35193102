"""Makes every `Compose` run its recognised steps natively while a batch is fetched, wherever the dataset keeps it.

For that time it replaces the methods that call a `Compose`, and `convert` of a JPEG image. The user's objects are not
touched, and other threads get the original methods.
"""

import sys
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

from spawnloader._pipelines.chains.recognition import NO_FORM, NO_TYPE, Recogniser, display_name
from spawnloader._pipelines.engine import image_types, library_probes, unchanged
from spawnloader._pipelines.engine.recipe import Unsupported
from spawnloader._pipelines.libraries import pillow_jpeg
from spawnloader._pipelines.libraries import torchvision_transforms as translation
from spawnloader._pipelines.times import Times

_COMPOSES = (("torchvision.transforms", "__call__"), ("torchvision.transforms.v2", "forward"))
# Deferring a file costs a little, so each one takes a credit, and each that a native step then decodes earns two.
_FIRST_CREDIT, _MOST_CREDIT = 4, 256
_RETRY_EVERY = 64

_installing = threading.Lock()


class Hooks:
    def __init__(self, recogniser: Recogniser, times: Times) -> None:
        self.native_runs = 0
        self._recogniser, self._times = recogniser, times
        self._thread: int | None = None
        self._credit, self._refusals = _FIRST_CREDIT, 0
        self._decodes: bool | None = None

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Calls the function with the hooks in place, unless another loader's are."""
        if not _installing.acquire(blocking=False):
            return function(argument)
        replaced = []
        try:
            for owner, name, hook in self._hooks():
                replaced.append((owner, name, hook, vars(owner).get(name)))
                setattr(owner, name, hook)
            self._thread = threading.get_ident()
            return function(argument)
        finally:
            self._thread = None
            for owner, name, hook, original in replaced:
                if vars(owner).get(name) is hook:
                    setattr(owner, name, original) if original else delattr(owner, name)
            _installing.release()

    def _hooks(self) -> list[tuple[type, str, Any]]:
        hooks = []
        for module, name in _COMPOSES:
            compose = getattr(sys.modules.get(module), "Compose", None)
            if compose is not None and name in vars(compose) and not unchanged.is_foreign(vars(compose)[name]):
                hooks.append((compose, name, self._compose_hook(vars(compose)[name])))
        jpeg = getattr(sys.modules.get("PIL.JpegImagePlugin"), "JpegImageFile", None)
        if jpeg is not None and "convert" not in vars(jpeg):
            hooks.append((jpeg, "convert", self._convert_hook(jpeg)))
        return hooks

    def _compose_hook(self, original: Any) -> Any:
        def call(compose: Any, *inputs: Any, **keywords: Any) -> Any:
            if len(inputs) != 1 or keywords or self._thread != threading.get_ident():
                return original(compose, *inputs, **keywords)
            if type(transforms := compose.transforms) not in (list, tuple) or not transforms:
                return original(compose, *inputs)
            return self._run(transforms, inputs[0])

        return call

    def _convert_hook(self, jpeg: Any) -> Any:
        def convert(image: Any, *arguments: Any, **keywords: Any) -> Any:
            is_usual = (arguments, keywords) in ((("RGB",), {}), ((), {"mode": "RGB"}))
            if (
                is_usual
                and self._thread == threading.get_ident()
                and pillow_jpeg.is_unread_jpeg(image)
                and self._may_defer()
            ):
                converted = self._defer(image, "RGB")
                if converted is not None:
                    return converted
            return jpeg.__base__.convert(image, *arguments, **keywords)

        return convert

    def _may_defer(self) -> bool:
        if not self._credit:
            self._refusals += 1
            if self._refusals % _RETRY_EVERY:
                return False
        if self._decodes is None:
            self._decodes = self._without_hooks(_can_decode)
        return bool(self._decodes)

    def _defer(self, image: Any, mode: str | None) -> Any:
        self._credit = max(self._credit - 1, 0)
        began = perf_counter()
        result = pillow_jpeg.defer(image, mode)
        self._times.read += perf_counter() - began
        return result

    def _without_hooks(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """For probes, and for the transforms that a chain falls back on."""
        thread, self._thread = self._thread, None
        try:
            return function(*arguments)
        finally:
            self._thread = thread

    def _run(self, transforms: Any, value: Any) -> Any:
        times, position = self._times, 0
        while position < len(transforms):
            transform, match = transforms[position], NO_FORM
            if name := translation.name_of(transform):
                if pillow_jpeg.is_unread_jpeg(value) and self._may_defer():
                    self._defer(value, None)
                kind = image_types.type_of(value)
                match = self._without_hooks(self._recogniser.match, transforms[position:], kind) if kind else NO_TYPE
            if (chain := match.chain) is None:
                counted, began = times.transform + times.decode + times.read, perf_counter()
                value = transform(value)
                # A Compose inside the step has counted its own time.
                seconds = perf_counter() - began - (times.transform + times.decode + times.read - counted)
                times.transform += seconds
                if name != "Compose":
                    times.add_python_step((display_name(transform), match.reason), seconds)
                position += 1
                continue
            if chain.kind.form == image_types.PILLOW and pillow_jpeg.has_jpeg(value):
                self._credit = min(self._credit + 2, _MOST_CREDIT)
            began = perf_counter()
            value = self._without_hooks(chain.run, transforms[position : position + match.length], value)
            times.decode += chain.decode_seconds
            times.transform += perf_counter() - began - chain.decode_seconds
            self.native_runs += 1
            position += match.length
        return value


def _can_decode() -> bool:
    try:
        unchanged.check_file_code(with_opening=False)
        library_probes.check_decoding()
    except Unsupported:
        return False
    return True
