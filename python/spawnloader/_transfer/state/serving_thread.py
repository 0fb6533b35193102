"""Applies a thread's own settings on the thread that reads samples, whichever thread has imported their package."""

import threading
from collections.abc import Callable

from spawnloader import _native
from spawnloader._core import pools


def run(action: Callable[[], object]) -> None:
    """From another thread, the action runs as soon as the serving thread executes Python again."""
    if not pools.is_host or threading.current_thread() is threading.main_thread():
        action()
    else:
        _native.add_pending_call(action)
