"""Keeps multiprocessing's locks, values, queues and proxies live in workers.

Their own reducers run as if a child were being spawned. But that child is many, and not yet known, so each host fetches
what it needs from the trainer by itself.
"""

import contextlib
import os
import pickle
import stat
import sys
from collections.abc import Callable, Iterator
from multiprocessing import reduction
from multiprocessing.context import get_spawning_popen, set_spawning_popen
from typing import Any

from spawnloader._compat import fork_locks, mp_internals, winapi_internals
from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import package_of
from spawnloader._core.pickling import Call, Reduction
from spawnloader._transfer import context, registry, undo

# In a host: this worker's side table.
_side_table: list[bytes] = []
_loaded: dict[int, Any] = {}
# multiprocessing registers these types only to send them by value, which pickle does as well.
_NOT_LIVE = ("builtins", "functools", "array", "collections")


class _Spawning:
    """Takes the place of multiprocessing's Popen."""

    if sys.platform == "win32":

        def duplicate_for_child(self, handle: int) -> Any:
            return Call(winapi_internals.fetch_handle, os.getpid(), handle)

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
    before = get_spawning_popen()
    set_spawning_popen(_Spawning())  # type: ignore[arg-type]
    try:
        yield
    finally:
        set_spawning_popen(before)


if sys.platform != "win32":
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
        if lock not in fork_locks.places:
            raise registry.MustTravel(
                "it was made for fork before spawnloader was imported: import spawnloader first, or make it with "
                "multiprocessing.get_context('spawn')"
            )
        descriptor, offset = fork_locks.places[lock]
        return _open_lock, (type(lock), _Descriptor(descriptor), offset, fork_locks.settings_of(lock))

    def _open_lock(cls: Any, file: _Descriptor, offset: int, settings: tuple[int, int]) -> Any:
        return fork_locks.reopen(cls, fork_locks.Place(fork_locks.add_file(file.detach()), offset), settings)


def receive(side_table: list[bytes]) -> None:
    """In a host."""
    _side_table[:] = side_table
    undo.later(_loaded.clear)


def from_side_table(position: int) -> Any:
    if position not in _loaded:
        _loaded[position] = pickle.loads(_side_table[position])
    return _loaded[position]


def dumps_for_one_worker(values: list[Any]) -> list[bytes]:
    with spawning():
        return [bytes(reduction.ForkingPickler.dumps(value)) for value in values]


def for_each_worker(value: Any) -> Any:
    """The reduction of something whose pickle can be loaded only once."""
    side_table = context.current().side_table
    side_table.append(value)
    return from_side_table, (len(side_table) - 1,)


def _rule(kind: type) -> registry.Entry | None:
    registered = mp_internals.EXTRA_REDUCERS.get(kind)
    if registered and registered.__module__ == "multiprocessing.sharedctypes":
        return registry.Entry(lambda value: _keep(value, registered if hasattr(value, "_wrapper") else None), "live")
    if any(package_of(base) == "multiprocessing" for base in kind.__mro__):
        return registry.Entry(lambda value: _keep(value, _own_reducer(value, registered)), "live")
    return registry.Entry(_if_it_pickles, "live") if registered and package_of(kind) not in _NOT_LIVE else None


def _if_it_pickles(value: Any) -> Any:
    if hasattr(value, "fileno") and value.fileno() < 0:
        raise TransferError("it is closed")
    return for_each_worker(value)


def _keep(value: Any, reducer: Callable[[Any], Any] | None) -> Any:
    """Hosts fetch its handles from this process."""
    context.current().fetched.append(value)
    return reducer(value) if reducer else value.__reduce_ex__(5)


def _own_reducer(value: Any, registered: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
    name = type(value).__name__
    if any(base.__name__ == "BaseManager" for base in type(value).__mro__):
        raise TransferError("only a manager's proxies can be used in another process")
    if sys.platform == "win32":
        return for_each_worker if name == "Connection" else _reduce_pipe if name == "PipeConnection" else registered
    else:
        if name == "Connection" and stat.S_ISSOCK(os.fstat(value.fileno()).st_mode):
            return for_each_worker
        if fork_locks.is_lock(value):
            return _reduce_unnamed_lock if fork_locks.is_for_fork(value) else None
        return registered


def reduce_pipe_end(pipe: Any) -> Any:
    with spawning():
        return Reduction(
            *(_reduce_pipe(pipe) if sys.platform == "win32" else mp_internals.EXTRA_REDUCERS[type(pipe)](pipe))
        )


def _reduce_pipe(pipe: Any) -> Any:
    return type(pipe), (_Spawning().duplicate_for_child(pipe.fileno()), pipe.readable, pipe.writable)


registry.register_rule(_rule, is_first=True)
