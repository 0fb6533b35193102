"""Serves `cv2.imread` and `cv2.imdecode` from the cache. OpenCV decodes each file itself, the first time."""

import os
import stat
import sys
from time import perf_counter
from typing import Any

import numpy as np

from spawnloader._pipelines.engine import files, hooks
from spawnloader._pipelines.engine.hooks import Hook, are_on
from spawnloader._pipelines.lazy.evaluator import Evaluator

_THROUGH_GDAL = 8  # With this flag, other files than the named one may be read.
_LARGEST_FILE = 256 << 20
_LEAST_BYTES = 48 * 48  # Of a result. A smaller one is decoded as quickly as it is found.


class Library:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._hooks = evaluator, []
        cv2 = sys.modules["cv2"]
        for name, make in (("imread", self._imread), ("imdecode", self._imdecode)):
            original = vars(cv2).get(name)
            if evaluator.cache is not None and type(original) is type(len) and original.__name__ == name:
                self._hooks += hooks.with_aliases(hooks.hook(cv2, name, make))

    def hooks(self) -> list[Hook]:
        return self._hooks

    def finish(self) -> None:
        """Does nothing, because every result is an ordinary array."""

    def _flags(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...] | None:
        """The flags of a usual call, if it has any. None for any other call."""
        flags = (*arguments[1:], *keywords.values())
        is_usual = arguments and len(flags) <= 1 and keywords.keys() <= {"flags"} and are_on(self._evaluator)
        is_plain = is_usual and all(type(each) is int and (each < 0 or not each & _THROUGH_GDAL) for each in flags)
        return flags if is_plain else None

    def _imread(self, original: Any) -> Any:
        def imread(*arguments: Any, **keywords: Any) -> Any:
            flags = self._flags(arguments, keywords)
            is_path = flags is not None and (type(arguments[0]) is str or isinstance(arguments[0], os.PathLike))
            if not is_path or (version := self._version_of(arguments[0], flags)) is None:
                return original(*arguments, **keywords)
            # OpenCV reads the file again, so its result is kept only if the file has stayed the same.
            return self._cached(
                version[0],
                lambda: original(*arguments, **keywords),
                lambda: self._version_of(arguments[0], flags) == version,
            )

        return imread

    def _version_of(self, path: Any, flags: Any) -> tuple[bytes, int] | None:
        """The key of a file, and the time of its last change."""
        assert self._evaluator.cache
        began = perf_counter()
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_FILE:
                return None
            # The path counts too: on Windows, OpenCV cannot open some that Python can.
            context = ascii(("imread", type(path), os.fspath(path), flags)).encode()
            return self._evaluator.cache.key(files.read(path), context), status.st_mtime_ns
        except (OSError, ValueError):
            return None
        finally:
            self._evaluator.times.read += perf_counter() - began

    def _imdecode(self, original: Any) -> Any:
        def imdecode(*arguments: Any, **keywords: Any) -> Any:
            flags = self._flags(arguments, keywords)
            data = arguments[0] if flags else None
            if type(data) is not np.ndarray or data.dtype != np.uint8 or not data.flags.c_contiguous:
                return original(*arguments, **keywords)
            cache, context = self._evaluator.cache, repr(("imdecode", data.shape, flags)).encode()
            assert cache
            key = cache.key(data, context)
            return self._cached(key, lambda: original(*arguments, **keywords), lambda: cache.key(data, context) == key)

        return imdecode

    def _cached(self, key: bytes, decode: Any, is_valid: Any) -> Any:
        cache = self._evaluator.cache
        assert cache
        if entry := cache.found(key):
            self._evaluator.uses += 1
            (shape, dtype), data = entry
            return np.ndarray(shape, dtype, data).copy()
        began = perf_counter()
        image = decode()
        self._evaluator.times.decode += perf_counter() - began
        if type(image) is np.ndarray and image.flags.c_contiguous and image.nbytes >= _LEAST_BYTES:
            self._evaluator.uses += 1
            cache.offer(key, (image.shape, image.dtype.str), image, is_valid)
        return image
