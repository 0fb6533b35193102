"""Wraps a fetcher, so that the calls of image libraries are native and cached while it makes a batch."""

import importlib
import sys
from typing import TYPE_CHECKING, Any, Protocol

from spawnloader import _native
from spawnloader._pipelines import extension
from spawnloader._pipelines.cache.owner import Growth, Location
from spawnloader._pipelines.cache.view import CacheView
from spawnloader._pipelines.engine import hooks
from spawnloader._pipelines.times import Reporter, Times

if TYPE_CHECKING:
    from spawnloader._pipelines.lazy.evaluator import Evaluator

# For each library, a module that shows that it has been imported, and its file in libraries/.
_LIBRARIES = {"PIL.Image": "pillow", "cv2": "opencv", "torchvision.io.image": "torchvision.io"}


class Library(Protocol):
    def hooks(self) -> list[hooks.Hook]: ...
    def finish(self) -> None:
        """Call after each batch."""


class PipelineFetcher:
    """It passes on all other members of the fetcher that it wraps."""

    def __init__(
        self, fetcher: Any, cache: Growth | Location | None, session: _native.Session | None, times: Times
    ) -> None:
        self.inner, self.session, self.times = fetcher, session, times
        self._libraries: dict[str, Library] = {}
        self._given_cache = cache
        self._evaluator: Evaluator | None = None
        self._reporter = Reporter(times, session.note) if session else None
        self._attempts = hooks.Attempts()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("inner"), name)

    def __del__(self) -> None:
        if self._evaluator is not None:
            self._evaluator.cache = None  # The hooks are in cycles, which would keep it mapped until a collection.

    @property
    def evaluator(self) -> "Evaluator":
        """The extension must load."""
        if self._evaluator is None:
            from spawnloader._pipelines.lazy.evaluator import Evaluator

            self._evaluator = Evaluator(self.times, CacheView.of(self._given_cache, self.times))
        return self._evaluator

    def fetch(self, index: Any) -> Any:
        if self._evaluator is not None and self._evaluator.cache is not None:
            self._evaluator.cache.forget_removed()
        is_hooked = self._attempts.is_due() and self._find_libraries()
        batch = self._fetch_with_hooks(index) if is_hooked else self.inner.fetch(index)
        if self._reporter:
            self._reporter.report()
        return batch

    def library(self, name: str) -> Any:
        if name not in self._libraries:
            module = importlib.import_module(f"spawnloader._pipelines.libraries.{name}")
            self._libraries[name] = module.Library(self.evaluator)
        return self._libraries[name]

    def _find_libraries(self) -> bool:
        for module, name in _LIBRARIES.items():
            if name not in self._libraries and module in sys.modules and not extension.why_missing():
                self.library(name)
        return bool(self._libraries)

    def _fetch_with_hooks(self, index: Any) -> Any:
        evaluator, uses = self.evaluator, self.evaluator.uses
        try:
            found = [hook for library in self._libraries.values() for hook in library.hooks()]
            return hooks.call(evaluator, found, self._fetch_and_finish, index)
        finally:
            if evaluator.uses != uses:
                self._attempts.misses = 0

    def _fetch_and_finish(self, index: Any) -> Any:
        try:
            return self.inner.fetch(index)
        finally:
            for library in list(self._libraries.values()) if hooks.are_on(self._evaluator) else ():
                library.finish()
