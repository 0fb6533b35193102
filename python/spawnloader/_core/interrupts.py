"""Python prints and drops a Ctrl+C that strikes inside a `__del__` or the callback of a weak reference."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def never_dropped() -> Iterator[None]:
    """Raises such a `KeyboardInterrupt` at its end. It is for code that frees many objects."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous, dropped = sys.unraisablehook, []

    def hook(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            dropped.append(True)
        else:
            previous(unraisable)

    try:
        sys.unraisablehook = hook
        yield
    finally:
        if sys.unraisablehook is hook:
            sys.unraisablehook = previous
        if dropped:
            raise KeyboardInterrupt
