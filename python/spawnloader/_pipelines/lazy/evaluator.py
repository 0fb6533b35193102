"""Computes the pixels of lazy images, and decides what the cache keeps of them.

The cache holds a file's decoded pixels, or the smaller result of the calls that follow the decoding each time. Which of
the two is a guess at the first sight of a file, and follows from a comparison with that sight afterwards. A wrong
guess costs memory and time only, since an entry's key names the file's content and the calls.
"""

import math
import threading
from time import perf_counter
from typing import Any

import numpy as np

from spawnloader import _vision
from spawnloader._pipelines.cache.view import FIRST_SIGHT, SAME_USE, CacheView
from spawnloader._pipelines.engine import rounding
from spawnloader._pipelines.engine.recipe import ITEMS, Recipe, Unsupported
from spawnloader._pipelines.lazy import calls as lazy_calls
from spawnloader._pipelines.lazy.calls import PLANES, Call, Size
from spawnloader._pipelines.lazy.origins import JpegOrigin, Origin, Raster, pixel_size
from spawnloader._pipelines.times import Times

Calls = tuple[Call, ...]
_NO_LIMIT = 2**62
# New memory for a pixel can cost as much as decoding two, so a result that is this much smaller costs little to keep.
_LEAST_SHRINKING = 24


class Evaluator:
    """It serves one iterator. Where a raster may be None, that stands for the origin's own pixels."""

    def __init__(self, times: Times, cache: CacheView | None) -> None:
        self.times, self.cache = times, cache
        self.uses = 0  # It rises whenever a hook is of use.
        self._lock = threading.RLock()  # The user's code may hand a lazy image to other threads.
        self._copiers: dict[int, _vision.Program] = {}
        self._unused_generator = _vision.Generator(0)

    def raster(self, origin: Origin, calls: Calls) -> Raster:
        with self._lock:
            start, rest = self._start(origin, calls, 0, any(call.name == "crop" for call in calls))
            return self._apply(origin, start, rest)

    def render(self, program: _vision.Program, origin: Origin, calls: Calls, out: Any, interleaved: bool) -> bool:
        """Carries out the calls and then the program's latest rendering. Returns False if the extension declines."""
        fixed: Calls = ()
        crops = False
        if origin.key is not None:
            fixed = lazy_calls.of_program(program.fixed_start(), *_result(origin, calls))
            crops = "crop" in program.operations() or any(call.name == "crop" for call in calls)
        with self._lock:
            try:
                start, rest = self._start(origin, calls + fixed, len(fixed), crops)
                return self._render(program, origin, start, rest, len(fixed), out, interleaved)
            except Unsupported:
                return False

    def _start(self, origin: Origin, calls: Calls, fixed: int, crops: bool) -> tuple[Raster | None, Calls]:
        """The latest stage that the cache has or is to keep, and the calls that follow it."""
        cache, key = self.cache, origin.key
        if cache is None or key is None:
            return None, calls
        count = lazy_calls.worth_keeping(calls, fixed, origin.size)
        use, is_new = lazy_calls.identity(calls[:count]), origin.is_first_sight is None
        small = self._find(key, use, *_result(origin, calls[:count])) if count else None
        whole = None if small else self._find(key, b"", origin.mode, origin.size)
        if is_new:
            cache.count(bool(small or whole))
        if small or (whole and not count):
            origin.is_first_sight = bool(origin.is_first_sight)
            return (small, calls[count:]) if small else (whole, calls)
        sighting = cache.see(key, use)
        if is_new:
            origin.is_first_sight = sighting == FIRST_SIGHT
        unknown = {call.name for call in calls[: min(count, len(calls) - fixed)]}
        may_be_fixed = sighting == FIRST_SIGHT and unknown.isdisjoint(("crop", "transform"))
        is_fixed = unknown <= {"convert"} or sighting == SAME_USE or may_be_fixed
        # The first epoch may be the only one, and must not be slowed much.
        is_quick = bool(origin.is_first_sight) and origin.is_of_native_batch
        if count and is_fixed:
            is_dear = is_quick and _LEAST_SHRINKING * math.prod(calls[count - 1].size) > math.prod(origin.size)
            if self._admits(origin, calls[:count], not is_dear):
                return self._store(origin, use, self._apply(origin, whole, calls[:count])), calls[count:]
        elif not whole:
            # A file of which only a crop is used can be decoded in part.
            is_dear = is_quick or (bool(origin.is_first_sight) and crops and type(origin) is JpegOrigin)
            if self._admits(origin, (), not is_dear):
                whole = self._store(origin, b"", self._whole(origin))
        return whole, calls

    def _find(self, key: bytes, use: bytes, mode: str, size: Size) -> Raster | None:
        assert self.cache
        entry = self.cache.find(self.cache.key(key, use))
        return Raster(mode, size, entry[1]) if entry and len(entry[1]) == _packed_size(mode, size) else None

    def _admits(self, origin: Origin, calls: Calls, is_wanted_now: bool) -> bool:
        assert self.cache and origin.key
        size = _packed_size(*_result(origin, calls))
        self.cache.note_need(origin.key, bool(calls), size)
        return is_wanted_now and self.cache.admits(size, bool(origin.is_first_sight))

    def _store(self, origin: Origin, use: bytes, raster: Raster) -> Raster:
        assert self.cache and origin.key
        data, is_first_sight = raster.packed(), bool(origin.is_first_sight)
        # The note comes first, because pixels that are found without it save no decoding.
        if self.cache.store(origin.key, origin.note, b"", is_first_sight):
            self.cache.store(self.cache.key(origin.key, use), b"", data, is_first_sight)
        return Raster(raster.mode, raster.size, data)

    def _whole(self, origin: Origin) -> Raster:
        if origin.raster is None:
            began = perf_counter()
            if jpeg := origin.take_jpeg():
                program, out = self._copier(origin.mode, origin.size)
                if program.render(jpeg, out, True, (), 0) is not None:
                    origin.raster = Raster(origin.mode, origin.size, out)
            origin.raster = origin.raster or origin.decode()
            self.times.decode += perf_counter() - began
        return origin.raster

    def _copier(self, mode: str, size: Size) -> tuple[_vision.Program, Any]:
        """A program without steps that is ready for an image of this mode and size, and memory for its result."""
        channels = PLANES[mode]
        if channels not in self._copiers:
            recipe = Recipe((), bytes(range(256)) * channels, ITEMS["uint8"], rounding.Uniform(True, True))
            self._copiers[channels] = recipe.program()
        self._copiers[channels].draw((channels, size[1], size[0]), _NO_LIMIT, self._unused_generator)
        return self._copiers[channels], np.empty(channels * size[0] * size[1], np.uint8)

    def _apply(self, origin: Origin, start: Raster | None, calls: Calls) -> Raster:
        if calls and calls[-1].step is not None:
            start, calls = self._up_to_native(origin, start, calls)
            program, out = self._copier(*_result(origin, calls))
            if self._render(program, origin, start, calls, 0, out, True):
                return Raster(*_result(origin, calls), out)
        return _by_pillow(start or self._whole(origin), calls)

    def _up_to_native(self, origin: Origin, start: Raster | None, calls: Calls) -> tuple[Raster | None, Calls]:
        """Has Pillow carry out the calls up to the last one that has no native form."""
        count = max((place + 1 for place, call in enumerate(calls) if call.step is None), default=0)
        if count:
            return _by_pillow(start or self._whole(origin), calls[:count]), calls[count:]
        # An image that is used a second time is decoded whole, since it may well be used a third.
        return start or (origin.raster if origin.raster or origin.decodes_in_part() else self._whole(origin)), calls

    def _render(
        self,
        program: _vision.Program,
        origin: Origin,
        start: Raster | None,
        calls: Calls,
        skipped: int,
        out: Any,
        interleaved: bool,
    ) -> bool:
        start, calls = self._up_to_native(origin, start, calls)
        steps = [call.step for call in calls]
        if start is None:
            jpeg = origin.take_jpeg()
            if jpeg and (seconds := program.render(jpeg, out, interleaved, steps, skipped)) is not None:
                self.times.decode += seconds
                return True
            start = origin.raster = origin.decode()
        return program.render(start.array(), out, interleaved, steps, skipped) is not None


def _result(origin: Origin, calls: Calls) -> tuple[str, Size]:
    last = calls[-1] if calls else origin
    return last.mode, last.size


def _packed_size(mode: str, size: Size) -> int:
    return math.ceil(pixel_size(mode) * size[0]) * size[1]


def _by_pillow(raster: Raster, calls: Calls) -> Raster:
    if not calls:
        return raster
    core = raster.core()
    for call in calls:
        if call.arguments is None:
            raise Unsupported("the extension declines a step")
        core = call.by_pillow(core)
    return Raster(core.mode, core.size, core, False)
