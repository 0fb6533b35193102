"""Decides whether a host may serve another iterator. When in doubt, it is replaced."""

import sys
import threading

from spawnloader import _native

# These change all the time, and no library keeps anything that it read from them.
_VOLATILE = frozenset(["COLUMNS", "LINES", "OLDPWD", "PWD", "PYTEST_CURRENT_TEST", "TORCHINDUCTOR_CACHE_DIR", "_"])
# Libraries start these once, and they hold nothing of a dataset.
_HARMLESS_THREADS = ("TMonitor", "fsspecIO")
_GROWTH_ALLOWANCE = 1 << 30


class ReusePolicy:
    def __init__(self) -> None:
        self._environment: dict[str, str] | None = None
        self._native_calls: frozenset[str] = frozenset()
        self._threads: set[threading.Thread] = set()
        self._descendants = _native.descendant_mark()
        self._memory: int | None = None

    def accepts(self, environment: dict[str, str], native_calls: frozenset[str]) -> bool:
        """Libraries read the environment only when they are imported, and a native call cannot be taken back."""
        before, calls = self._environment, self._native_calls
        self._environment = {name: value for name, value in environment.items() if name not in _VOLATILE}
        self._native_calls = native_calls
        return (before is None or before == self._environment) and calls <= native_calls

    def note_threads(self) -> None:
        """Accepts the threads that exist now. Imports started them, so a new host would have them too."""
        self._threads = set(threading.enumerate())

    def can_be_reused(self) -> bool:
        for thread in set(threading.enumerate()) - self._threads:
            harmless = thread.name in _HARMLESS_THREADS or type(thread).__name__ in (*_HARMLESS_THREADS, "_DummyThread")
            if not harmless:
                thread.join(0.05)  # It may be on its way out.
                if thread.is_alive():
                    return False
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            return False
        memory = _native.private_memory()
        self._memory = self._memory or memory
        return _native.descendant_mark() <= self._descendants and memory < self._memory + _GROWTH_ALLOWANCE
