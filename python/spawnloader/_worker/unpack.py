"""Reads a parcel."""

import gc
import io
import os
import pickle
from typing import Any

from spawnloader import _native
from spawnloader._core.messages import Assignment, UserObjects
from spawnloader._transfer import live, rebuild, setting, snapshots
from spawnloader._transfer.payload import Label
from spawnloader._worker import output
from spawnloader._worker.lenient import LenientUnpickler
from spawnloader._worker.user_modules import UserModules


class _Reader(io.RawIOBase):
    """Reads from shared memory, where BytesIO would first copy all of it."""

    def __init__(self, view: memoryview) -> None:
        self._rest = view

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def set_environment(wanted: dict[str, str]) -> None:
    if (current := dict(os.environ)) == wanted:
        return
    for name in current.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in wanted.items() if current.get(name) != value})


def _read(unpickler: Any) -> dict[type, Any]:
    """Most records do their work as they are unpickled. Two are kept: the job, and the warning filters."""
    records = {}
    while (record := unpickler.load()) is not Ellipsis:
        records[type(record)] = record
    return records


def unpack(assignment: Assignment, modules: UserModules) -> tuple[UserObjects, Label]:
    location = assignment.payload
    view = memoryview(_native.Segment.open(location.name, location.size, False))
    label: Label = pickle.loads(view[location.label_offset :])
    gc.disable()  # Nothing made here is garbage, and there may be millions of objects.
    try:
        set_environment(assignment.environment)
        label.surroundings.apply()
        modules.load(label)
        # Again, because the modules' top levels may have repeated their own changes.
        set_environment(assignment.environment)
        label.surroundings.apply()
        gc.freeze()  # What imports made is here for good, and collections need not look at it.

        live.side_table[:] = assignment.side_table
        buffers = label.manifest.open()
        with output.muted():
            try:
                records = _read(pickle.Unpickler(io.BufferedReader(_Reader(view)), buffers=buffers))
            except MemoryError:
                raise
            except Exception:
                rebuild.start_again()
                records = _read(LenientUnpickler(io.BufferedReader(_Reader(view)), buffers=buffers))
    finally:
        snapshots.close()
        gc.enable()
    modules.loaded()
    setting.set_warning_filters(records[list])
    label.modes.apply()
    output.note_inherited_handlers()
    return records[UserObjects], label
