"""Owns this process's pools of hosts and shared memory, and closes them at exit."""

import atexit
import os
import sys
import threading

from spawnloader import _native

# Native waits return this often, because Python runs its signal handlers only between calls. They do not poll: any
# event ends them at once.
SLICE_SECONDS = 0.05
# At exit, workers get this long to close their files before they are killed.
_EXIT_SECONDS = 0.2

is_host = False
is_exiting = False
_lock = threading.Lock()
_pools: dict[bool, _native.HostPool] = {}
_kept: dict[_native.WorkerGroup, object] = {}


def pool(uploads: bool = False) -> _native.HostPool:
    """Loaders that upload have a pool of their own, so that only their memory is page-locked for CUDA."""
    with _lock:
        if uploads not in _pools:
            _pools[uploads] = _native.HostPool()
        return _pools[uploads]


def keep_until_finished(group: _native.WorkerGroup, things: object) -> None:
    """Keeps things alive that the workers of a stopped group may still be using."""
    _kept[group] = things


def release_kept() -> None:
    for group in list(_kept):
        if not group.inherited and group.next(0)[0] == _native.FINISHED:
            _kept.pop(group, None)


def free_idle() -> None:
    """Ends idle hosts and frees idle shared memory."""
    for each in list(_pools.values()):
        while not each.release_idle(SLICE_SECONDS):
            pass
    release_kept()


def close() -> None:
    global _pools
    with _lock:
        closing, _pools = _pools, {}
    for each in closing.values():
        each.close(_EXIT_SECONDS)
    release_kept()


def _at_exit() -> None:
    global is_exiting
    is_exiting = True
    close()


def _forget_the_parents_pools() -> None:
    global _pools, _lock
    _pools, _lock = {}, threading.Lock()


atexit.register(_at_exit)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_the_parents_pools)
