"""Keeps multiprocessing's locks, values, queues and proxies live in workers.

Their own reducers run as if a child were being spawned. But that child is many, and not yet known, so each host fetches
what it needs from the trainer by itself.
"""

import contextlib
import mmap
import os
import pickle
import stat
import sys
from collections.abc import Callable, Iterator
from multiprocessing import context, reduction
from typing import Any

from spawnloader import _native
from spawnloader._compat import fork_locks
from spawnloader._core.errors import TransferError
from spawnloader._core.pickling import Call

# In a host: this worker's side table.
side_table: list[bytes] = []
_loaded: dict[int, Any] = {}
# multiprocessing registers these types only to send them by value, which pickle does as well.
_NOT_LIVE = ("builtins", "functools", "array", "collections")


class _Spawning:
    """Takes the place of multiprocessing's Popen."""

    if sys.platform == "win32":

        def duplicate_for_child(self, handle: int) -> Any:
            return Call(_fetch_handle, os.getpid(), handle)

    else:

        def duplicate_for_child(self, descriptor: int) -> int:
            return descriptor

        def DupFd(self, descriptor: int) -> Any:  # noqa: N802
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):  # It has no file to open, and must be handed over.
                from multiprocessing import resource_sharer

                return resource_sharer.DupFd(descriptor)
            return _Descriptor(descriptor)


@contextlib.contextmanager
def spawning() -> Iterator[None]:
    before = context.get_spawning_popen()
    context.set_spawning_popen(_Spawning())  # type: ignore[arg-type]
    try:
        yield
    finally:
        context.set_spawning_popen(before)


if sys.platform == "win32":
    import _winapi

    def _fetch_handle(trainer: int, handle: int) -> int:
        process = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, trainer)
        try:
            own = _winapi.GetCurrentProcess()
            return _winapi.DuplicateHandle(process, handle, own, 0, False, _winapi.DUPLICATE_SAME_ACCESS)
        finally:
            _winapi.CloseHandle(process)

else:
    import fcntl

    class _Descriptor:
        def __init__(self, descriptor: int) -> None:
            self._path = f"/proc/{os.getpid()}/fd/{descriptor}"
            self._mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE

        def detach(self) -> int:
            descriptor = os.open(self._path, self._mode | os.O_NONBLOCK)  # Opening a pipe may wait for its other end.
            os.set_blocking(descriptor, True)
            return descriptor

    def _reduce_unnamed_lock(lock: Any) -> Any:
        if lock not in fork_locks.semaphore_files:
            raise TransferError(
                "it was made for fork before spawnloader was imported: import spawnloader first, or make it with "
                "multiprocessing.get_context('spawn')"
            )
        file = _Descriptor(fork_locks.semaphore_files[lock])
        return _open_lock, (type(lock), file, lock._semlock.kind, lock._semlock.maxvalue)

    def _open_lock(cls: Any, file: _Descriptor, kind: int, maxvalue: int) -> Any:
        import weakref

        descriptor = file.detach()
        mapping = mmap.mmap(descriptor, 0)
        lock = cls.__new__(cls)
        # With no name, the handle is taken as the semaphore's address.
        lock.__setstate__((_native.address_of(mapping), kind, maxvalue, None))
        lock._is_fork_ctx = True
        fork_locks.semaphore_files[lock] = descriptor
        weakref.finalize(lock, os.close, descriptor)
        # For as long as the semaphore, whose methods may outlive the lock.
        _semaphore_mappings.append((lock._semlock, mapping))
        return lock


_semaphore_mappings: list[tuple[Any, mmap.mmap]] = []


def forget() -> None:
    side_table.clear()
    _loaded.clear()
    _semaphore_mappings[:] = [entry for entry in _semaphore_mappings if sys.getrefcount(entry[0]) > 2]


def _from_side_table(position: int) -> Any:
    if position not in _loaded:  # A parcel may be read twice, and these must not be.
        _loaded[position] = pickle.loads(side_table[position])
    return _loaded[position]


class Live:
    """For one pickle. It keeps alive what the hosts will fetch."""

    def __init__(self) -> None:
        self._kept: list[Any] = []
        self._side: list[Any] = []

    def for_each_worker(self, value: Any) -> tuple[Any, ...]:
        """For something whose pickle can be loaded only once."""
        self._side.append(value)
        return _from_side_table, len(self._side) - 1

    def side_table(self) -> list[bytes]:
        with spawning():
            return [bytes(reduction.ForkingPickler.dumps(value)) for value in self._side]

    def reducer_for(self, kind: type) -> Callable[[Any], Any] | None:
        package = str(kind.__module__).partition(".")[0]
        registered = reduction.ForkingPickler._extra_reducers.get(kind)  # type: ignore[attr-defined]
        if registered and registered.__module__ == "multiprocessing.sharedctypes":
            return lambda value: self._keep(value, registered if hasattr(value, "_wrapper") else None)
        if package == "multiprocessing" or any(base.__module__.startswith("multiprocessing.") for base in kind.__mro__):
            return lambda value: self._keep(value, self._own_reducer(value, registered))
        if registered and package not in _NOT_LIVE:
            return self._by_side_table
        return registered if kind.__name__.startswith("dict_") else None

    def _keep(self, value: Any, reducer: Callable[[Any], Any] | None) -> Any:
        self._kept.append(value)
        return reducer(value) if reducer else NotImplemented

    def _by_side_table(self, value: Any) -> Any:
        function, position = self.for_each_worker(value)
        return function, (position,)

    def _own_reducer(self, value: Any, registered: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
        name = type(value).__name__
        if any(base.__name__ == "BaseManager" for base in type(value).__mro__):
            return lambda _: (type(None), ())  # Only its proxies are of use in a worker.
        if sys.platform == "win32":
            if name == "PipeConnection":
                handle = _Spawning().duplicate_for_child(value.fileno())
                return lambda pipe: (type(pipe), (handle, pipe.readable, pipe.writable))
            return self._by_side_table if name == "Connection" else registered
        else:
            if name == "Connection" and stat.S_ISSOCK(os.fstat(value.fileno()).st_mode):
                return self._by_side_table
            if hasattr(value, "_make_methods") and hasattr(value, "_semlock"):
                unnamed = (
                    value in fork_locks.semaphore_files
                    or value._semlock.name is None
                    or getattr(value, "_is_fork_ctx", False)
                )
                return _reduce_unnamed_lock if unnamed else None
            return registered
