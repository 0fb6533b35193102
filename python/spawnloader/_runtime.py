"""This process's pool of hosts."""

import atexit
import os
import sys
import threading

from spawnloader import _native

# What Crew.next returns.
BATCH, ERROR, EXHAUSTED, SKIPPED, NOTE, DEATH, FINISHED, NOTHING = range(8)
# Native waits return this often, because Python runs its signal handlers only between calls. They do not poll: any
# event ends them at once.
SLICE_SECONDS = 0.05
# At exit, workers get this long to close their files before they are killed.
_EXIT_SECONDS = 0.2

is_host = False
_lock = threading.Lock()
_pool: _native.HostPool | None = None


def pool() -> _native.HostPool:
    global _pool
    with _lock:
        if _pool is None:
            _pool = _native.HostPool()
        return _pool


def shutdown() -> None:
    """Ends the warm hosts and frees idle shared memory now.

    Iterators that are still open keep their workers, batches stay valid, and the next loader starts new hosts.
    """
    while _pool is not None and not _pool.shed(SLICE_SECONDS):
        pass


def close() -> None:
    global _pool
    with _lock:
        closing, _pool = _pool, None
    if closing is not None:
        closing.close(_EXIT_SECONDS)


def _forget_the_parents_pool() -> None:
    global _pool, _lock
    _pool, _lock = None, threading.Lock()


atexit.register(close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_the_parents_pool)
