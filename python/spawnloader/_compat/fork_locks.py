"""On Linux, makes the locks of multiprocessing's fork context reachable from hosts.

Such a lock has no name, so no host could open it. Its semaphore is therefore put in a memory file, which many share.
"""

import contextlib
import functools
import mmap
import os
import sys
import weakref
from typing import Any, NamedTuple

from spawnloader._core.import_hooks import when_imported

_SEMAPHORE_BYTES = 32  # sizeof(sem_t)
_FILE_BYTES = 1 << 16
_MFD_CLOEXEC = 1


class Place(NamedTuple):
    descriptor: int
    offset: int


places: "weakref.WeakKeyDictionary[object, Place]" = weakref.WeakKeyDictionary()
# No place is reused and no file is unmapped, because another process or a bound method may still use the semaphore.
_mappings: dict[int, mmap.mmap] = {}  # From a descriptor to the mapping of its file.
_descriptors: dict[int, int] = {}  # From a file's inode to the descriptor that is kept for it.


def watch() -> None:
    if sys.platform != "win32":
        when_imported("multiprocessing.synchronize", _keep_locks_reachable)


def add_file(descriptor: int) -> int:
    """Takes over the descriptor, and returns the one under which this process has mapped that file."""
    known = _descriptors.setdefault(os.fstat(descriptor).st_ino, descriptor)
    if known != descriptor:
        os.close(descriptor)
    else:
        _mappings[known] = mmap.mmap(known, _FILE_BYTES)
    return known


def _address_of(place: Place) -> int:
    import ctypes

    return ctypes.addressof(ctypes.c_char.from_buffer(_mappings[place.descriptor], place.offset))


def is_lock(value: Any) -> bool:
    return hasattr(value, "_make_methods") and hasattr(value, "_semlock")


def is_for_fork(lock: Any) -> bool:
    return lock in places or lock._semlock.name is None or getattr(lock, "_is_fork_ctx", False)


def settings_of(lock: Any) -> tuple[int, int]:
    return lock._semlock.kind, lock._semlock.maxvalue


def reopen(cls: Any, place: Place, settings: tuple[int, int]) -> Any:
    lock = cls.__new__(cls)
    lock._is_fork_ctx = True
    _attach(lock, place, *settings)
    return lock


def _attach(lock: Any, place: Place, kind: int, maxvalue: int) -> None:
    # With no name, the handle is taken as the semaphore's address.
    lock._semlock = sys.modules["_multiprocessing"].SemLock._rebuild(_address_of(place), kind, maxvalue, None)
    lock._make_methods()
    places[lock] = place


if sys.platform != "win32":
    _unused: dict[int, list[Place]] = {}  # For each process, since a forked child must not take its parent's.

    def _new_semaphore(value: int) -> Place:
        import ctypes

        unused = _unused.setdefault(os.getpid(), [])
        if not unused:
            # A Python that was built for an old glibc, as conda's is, has no os.memfd_create. A failure gives -1,
            # for which ftruncate raises OSError.
            descriptor = ctypes.pythonapi.memfd_create(b"spawnloader-locks", _MFD_CLOEXEC)
            os.ftruncate(descriptor, _FILE_BYTES)
            add_file(descriptor)
            unused += [Place(descriptor, offset) for offset in range(0, _FILE_BYTES, _SEMAPHORE_BYTES)]
        place = unused.pop()
        ctypes.pythonapi.sem_init(ctypes.c_void_p(_address_of(place)), 1, ctypes.c_uint(value))
        return place

    def _keep_locks_reachable() -> None:
        lock_type = sys.modules["multiprocessing.synchronize"].SemLock
        initialise = lock_type.__init__

        @functools.wraps(initialise)
        def initialise_in_file(self: Any, kind: int, value: int, maxvalue: int, *, ctx: Any) -> None:
            initialise(self, kind, value, maxvalue, ctx=ctx)
            if self._semlock.name is None:
                # Otherwise the lock works as it is. Only sending it to a worker will fail, and say why.
                with contextlib.suppress(OSError):
                    _attach(self, _new_semaphore(value), kind, maxvalue)

        lock_type.__init__ = initialise_in_file
