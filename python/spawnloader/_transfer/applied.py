"""Applies a plan in a host, and takes all of it back when the iterator ends."""

import contextlib
import functools
import gc
import io
import os
import pickle
from collections.abc import Callable
from typing import Any

from spawnloader import _native
from spawnloader._compat import mp_internals
from spawnloader._core import definition_ids
from spawnloader._core.messages import Assignment, UserObjects
from spawnloader._transfer import large_lists, placeholder, script_names, snapshots, undo
from spawnloader._transfer.code import deferred, rebuild
from spawnloader._transfer.code.user_modules import UserModules
from spawnloader._transfer.identities import Identities
from spawnloader._transfer.plan import LeftObject, Plan
from spawnloader._transfer.state import settings
from spawnloader._transfer.unpickler import LenientUnpickler, Unpickler

_BUFFERED_FILES = frozenset([io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom])


class AppliedPlan:
    """Whatever changes the host for this iterator adds a step to `undo`. `close` runs the steps, last first."""

    plan: Plan

    def __init__(self, assignment: Assignment, modules: UserModules, send_note: Callable[[bytes], None]) -> None:
        self._assignment, self._modules, self._send_note = assignment, modules, send_note
        self.client: Any = None  # A `call_client.Client`, if the trainer takes requests.

    def load(self) -> UserObjects:
        location = self._assignment.payload
        view = memoryview(_native.Segment.open(location.name, location.size, False))
        self.plan = plan = pickle.loads(view[location.plan_offset :])
        large_lists.forget_all_but(plan.list_segments)
        # These come first, so that they are undone last: after the collection, when no __del__ needs them any more.
        undo.later(functools.partial(os.chdir, os.getcwd()))
        if plan.surroundings.resource_tracker:
            undo.later(mp_internals.use_resource_tracker(plan.surroundings.resource_tracker))
        self._receive_side_table()
        for step in (
            gc.collect,
            definition_ids.forget_copies,
            rebuild.forget,
            self._modules.restore,
            placeholder.forget,
        ):
            undo.later(step)
        gc.disable()  # Nothing made here is garbage, and there may be millions of objects.
        try:
            with deferred.muted():
                self._load_code()
                gc.freeze()  # What imports made is here for good, and collections need not look at it.
                self._connect()
                records = self._read(view)
        finally:
            gc.enable()
        self._modules.loaded()
        script_names.install(plan.code.definitions)
        settings.set_warning_filters(records[list])
        plan.modes.apply()
        records[settings.Registered].apply()
        if Identities in records:
            records[Identities]()
        objects: UserObjects = records[UserObjects]
        return objects

    def _load_code(self) -> None:
        self.plan.surroundings.apply(self._assignment.environment)
        self._modules.load(self.plan.code)
        # Again, because the top levels may have repeated their own changes.
        self.plan.surroundings.apply(self._assignment.environment)
        placeholder.left[:] = self.plan.left
        for number, about in enumerate(self.plan.left):
            with contextlib.suppress(AttributeError, LookupError, TypeError):  # The trainer then serves it.
                placeholder.own_copies[number] = _own_copy(about)

    def _receive_side_table(self) -> None:
        if self._assignment.side_table:
            from spawnloader._transfer.reducers import multiprocessing

            multiprocessing.receive(self._assignment.side_table)

    def _connect(self) -> None:
        if self._assignment.takes_requests:
            from spawnloader._transfer.call_client import Client
            from spawnloader._transfer.reducers import multiprocessing

            self.client = Client(self._assignment.worker_id, self._send_note, multiprocessing.from_side_table(-1))
            placeholder.client = self.client

    def _read(self, view: memoryview) -> dict[type, Any]:
        with snapshots.opened(self.plan.manifest) as buffers:
            try:
                return Unpickler.read_records(view, buffers)
            except MemoryError:
                raise
            except Exception:
                rebuild.start_again()
                return LenientUnpickler.read_records(view, buffers)

    def stop_calls(self) -> None:
        """Call it before the dataset is dropped."""
        if self.client:
            self.client.is_dropping = True

    def close(self) -> None:
        """Call it when nothing refers to the dataset any more."""
        _flush_files()
        gc.collect()  # This comes before the namespaces are cleared, since a __del__ may use them.
        self.client = placeholder.client = None
        undo.everything()


def _own_copy(about: LeftObject) -> Any:
    if about.origin is None:
        raise LookupError
    value = deferred.resolved(vars(deferred.module_named(about.origin.module))[about.origin.name])
    for kind, key in about.origin.steps:
        value = value[key] if kind == "[" else getattr(value, key)
    if type(value).__qualname__ != about.type_name:
        raise TypeError
    return value


def _flush_files() -> None:
    """The collector may close a file in a cycle before the buffer in front of it, and what that held would be lost."""
    for each in gc.get_objects():
        if type(each) in _BUFFERED_FILES:
            with contextlib.suppress(OSError, ValueError):
                each.flush()
