"""On Linux, makes the locks of multiprocessing's fork context reachable from hosts."""

import functools
import os
import sys
import weakref
from typing import Any

from spawnloader._core.import_hooks import when_imported

# For each lock made for fork, a descriptor of its semaphore's file.
semaphore_files: "weakref.WeakKeyDictionary[object, int]" = weakref.WeakKeyDictionary()


def watch() -> None:
    if sys.platform != "win32":
        when_imported("multiprocessing.synchronize", _keep_locks_reachable)


def _keep_locks_reachable() -> None:
    """A lock made for fork has no name, so no host could open it. This gives it a file that the kernel frees."""
    lock_type = sys.modules["multiprocessing.synchronize"].SemLock
    initialise = lock_type.__init__

    @functools.wraps(initialise)
    def initialise_with_file(self: Any, kind: int, value: int, maxvalue: int, *, ctx: Any) -> None:
        initialise(self, kind, value, maxvalue, ctx=ctx)
        if self._semlock.name is not None:
            return
        name = self._make_name()
        native = sys.modules["_multiprocessing"]
        try:
            semaphore = native.SemLock(kind, value, maxvalue, name, False)
            try:
                file = os.open(f"/dev/shm/sem.{name.lstrip('/')}", os.O_RDWR)
            finally:
                native.sem_unlink(name)
        except OSError:
            return  # The lock works as it is. Only sending it to a worker will fail, and say why.
        self._semlock = semaphore
        self._make_methods()
        semaphore_files[self] = file
        weakref.finalize(self, os.close, file).atexit = False

    lock_type.__init__ = initialise_with_file
