"""Holds back the warnings of work that may be done again by the original code.

`warnings.catch_warnings` would not do: it makes every warning that has been shown once appear again.
"""

import sys
import threading
import warnings
from typing import Any


class HeldWarnings:
    """While it is entered, it collects what this thread passes to `warnings.warn`."""

    def __init__(self) -> None:
        self.held: list[tuple[Any, Any, str, int, dict[str, Any]]] = []
        self._thread: int | None = None

    def __enter__(self) -> "HeldWarnings":
        self._thread, self._warn = threading.get_ident(), warnings.warn
        warnings.warn = self._hold
        return self

    def __exit__(self, *_: object) -> None:
        self._thread = None
        if warnings.warn == self._hold:
            warnings.warn = self._warn

    def _hold(self, message: Any, category: Any = None, stacklevel: int = 1, *more: Any, **keywords: Any) -> None:
        if self._thread != threading.get_ident():
            self._warn(message, category, max(stacklevel, 1) + 1, *more, **keywords)
            return
        frame = sys._getframe(1)
        for _ in range(stacklevel - 1):
            frame = frame.f_back or frame
        self.held.append((message, category or UserWarning, frame.f_code.co_filename, frame.f_lineno, frame.f_globals))

    def give(self) -> None:
        """Gives each warning as if from the place where it was held back."""
        for message, category, file, line, namespace in self.held:
            registry = namespace.setdefault("__warningregistry__", {})
            warnings.warn_explicit(message, category, file, line, namespace.get("__name__"), registry)
