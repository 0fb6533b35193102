"""Makes a worker's import of a module that the trainer has look as if it had happened before the fork."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from typing import Any

from spawnloader._core import import_hooks, random_state
from spawnloader._transfer import modules, packages
from spawnloader._transfer.imports import loaded_modules
from spawnloader._transfer.receive.baseline import Baseline
from spawnloader._transfer.receive.user_modules import Finder, passing
from spawnloader._transfer.remote import fetching
from spawnloader._transfer.state import settings


class ImportWatch:
    """Each import's effects go into the baseline. Then `catch_up` brings the trainer's state for the new modules."""

    def __init__(self, baseline: Baseline, muted: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        self._baseline, self._muted = baseline, muted
        self.loaded: frozenset[str] = frozenset()  # The trainer's modules.
        self.catch_up: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._known = 0  # How many imports of the trainer's modules are under way, on any thread.
        self._unknown: list[str] = []  # The others.
        self._changed: Any = None
        self._quiet = contextlib.ExitStack()

    def is_in_known_import(self) -> bool:
        return self._known > 0

    def around(self, spec: Any) -> contextlib.AbstractContextManager[None]:
        name = spec.name
        if not (self._known or name in self.loaded) and fetching.source and _asks_for_subclasses(spec):
            fetching.fetch(fetching.SUBCLASSES)  # The trainer has not seen this code.
        if self._known or isinstance(spec.loader, Finder) or modules.is_users_spec(spec):
            return self._as_part() if self._known else contextlib.nullcontext()
        is_known = name in self.loaded
        if not (is_known or self._unknown) and packages.top(name) in self.loaded and packages.can_be_unloaded(name):
            passing.add(name)
            return contextlib.nullcontext()
        # Inside another import, only a new package is worth the time of a comparison of its own.
        if self._unknown and not (is_known and "." not in name and not packages.is_standard(name)):
            return contextlib.nullcontext()
        return self.known([name]) if is_known else self._of_unknown(name)

    @contextlib.contextmanager
    def _as_part(self) -> Iterator[None]:
        with self._lock:
            self._known += 1
        try:
            yield
        finally:
            self._end_known()

    @contextlib.contextmanager
    def known(self, names: list[str]) -> Iterator[None]:
        """For any number of imports that the trainer has made. They print and draw nothing that counts."""
        with self._lock:
            is_first, self._known = not self._known, self._known + 1
        try:
            if is_first:
                self._end_unknown_part()
                self._changed = self._baseline.begin_import(True, without_patches=all(map(packages.is_known, names)))
                preserved = random_state.preserved(), settings.preserved()
                for each in (import_hooks.held(), loaded_modules.truthful(), *preserved, self._muted()):
                    self._quiet.enter_context(each)
            yield
        finally:
            self._end_known()

    def _end_known(self) -> None:
        with self._lock:
            if self._known > 1:
                self._known -= 1
                return
        quiet, self._quiet = self._quiet, contextlib.ExitStack()
        try:
            self._baseline.end_import(self._changed, "")
        finally:
            self._changed, self._known = None, 0
            quiet.close()
        self._finish()

    @contextlib.contextmanager
    def _of_unknown(self, name: str) -> Iterator[None]:
        self._unknown.append(name)
        self._changed = self._baseline.begin_import(from_fresh_state=False)
        try:
            with import_hooks.held():
                yield
        finally:
            self._end_unknown_part()
            self._unknown.pop()
            self._finish()

    def _end_unknown_part(self) -> None:
        if self._unknown and self._changed is not None and self._known <= 1:
            self._baseline.end_import(self._changed, self._unknown[0])
            self._changed = None

    def _finish(self) -> None:
        self.catch_up()
        import_hooks.run_held()
        if self._unknown:
            self._changed = self._baseline.begin_import(from_fresh_state=False)


def _asks_for_subclasses(spec: Any) -> bool:
    is_unknown_source = isinstance(spec.loader, SourceFileLoader) and not packages.is_known(spec.name)
    return is_unknown_source and b"__subclasses__" in spec.loader.get_data(spec.origin)
