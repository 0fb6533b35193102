"""What has to be noted as it happens, because it cannot be found out when a loader needs it."""

import functools
import os
import sys
import weakref
from typing import Any

from spawnloader._core.import_hooks import when_imported

# For the Pythons that this one starts. Read at once: a script that sets it later does not change its own hashes.
hash_seed = os.environ.get("PYTHONHASHSEED", "")
if not hash_seed.isdigit():
    hash_seed = str(1 + int.from_bytes(os.urandom(4), "little") % (2**32 - 1))
dll_directories: list[str] = []
# For each lock made for fork, a descriptor of its semaphore's file.
semaphore_files: "weakref.WeakKeyDictionary[object, int]" = weakref.WeakKeyDictionary()


def start_watching() -> None:
    if sys.platform == "win32":
        add = os.add_dll_directory

        @functools.wraps(add)
        def add_and_note(path: str) -> Any:
            cookie = add(path)
            dll_directories.append(os.fspath(path))
            return cookie

        os.add_dll_directory = add_and_note
    else:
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
