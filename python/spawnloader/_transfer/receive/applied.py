"""Applies a plan in a host, and takes all of it back when the iterator ends."""

import contextlib
import functools
import gc
import io
import os
import pickle
import threading
from collections.abc import Callable, Iterable
from typing import Any

from spawnloader._compat import import_internals, mp_internals, torch_names
from spawnloader._core import definition_ids, random_state
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.messages import Assignment, UserObjects
from spawnloader._transfer import snapshots, undo
from spawnloader._transfer.imports import deferred, early_torch, light_tensors, loaded_modules
from spawnloader._transfer.plan import BEFORE, HASHED, LOADED, LOADING, Change, Place, Plan, Reply
from spawnloader._transfer.receive import bulk, freezing, rebuild, statements, user_modules
from spawnloader._transfer.receive.baseline import Baseline
from spawnloader._transfer.receive.import_watch import ImportWatch
from spawnloader._transfer.receive.reader import Reader
from spawnloader._transfer.reducers import multiprocessing
from spawnloader._transfer.remote import fetching, placeholder
from spawnloader._transfer.remote.requests import RequestClient
from spawnloader._transfer.state import settings

_BUFFERED_FILES = frozenset([io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom])
Muted = Callable[[], contextlib.AbstractContextManager[Any]]


class HostState:
    """What a host keeps from one iterator to the next. Make it after the host's first imports."""

    def __init__(self, muted: Muted) -> None:
        self.muted = muted  # It hides what has printed in the trainer already.
        self.finder = user_modules.Finder()
        self.baseline = Baseline()
        self.watch = ImportWatch(self.baseline, muted)
        import_internals.around_each_load(self.watch.around)


class AppliedPlan:
    """Whatever changes the host for this iterator adds a step to `undo`. `close` runs the steps, last first."""

    plan: Plan

    def __init__(self, assignment: Assignment, host: HostState, send_note: Callable[[bytes], None]) -> None:
        self._assignment, self._host, self._send_note = assignment, host, send_note
        self.client: Any = None  # A `call_client.Client`, if the trainer serves calls.
        self.is_as_new = True  # After `close`: whether everything has been taken back.
        self._reader = Reader()
        self._lock = threading.RLock()
        self._stage, self._conversation = BEFORE, 0
        self._programs: list[list[Any]] = []  # The objects of each that has run.
        self._is_busy = self._is_behind = False

    def load(self) -> UserObjects:
        self.plan = plan = pickle.loads(snapshots.view_of(Place(*self._assignment.payload.plan)))
        # These come first, so that they are undone last: after the collection, when no __del__ needs them any more.
        undo.later(functools.partial(os.chdir, os.getcwd()))
        if plan.surroundings.resource_tracker:
            undo.later(mp_internals.use_resource_tracker(plan.surroundings.resource_tracker))
        multiprocessing.receive(self._assignment.side_table)
        for step in (gc.collect, definition_ids.forget_copies, rebuild.forget, placeholder.forget):
            undo.later(step)
        self._host.finder.begin(plan.imports)
        undo.later(self._restore)
        mp_internals.become_child(plan.first_process_number + self._assignment.worker_id, self._assignment.trainer)
        plan.surroundings.apply(self._assignment.environment)
        gc.disable()  # Nothing made here is garbage, and there may be millions of objects.
        try:
            with self._host.muted():
                *_, objects, registered, filters, fork_hooks, _ = self._read()
        finally:
            gc.enable()
        for each in (*objects, registered):
            placeholder.raise_if_unloadable(each)
        if plan.string_hash not in (0, hash(HASHED)):
            self._doubt("workers hash strings in another way than this process, since Python itself is their host")
        settings.set_warning_filters(filters)
        plan.modes.apply()
        registered.apply()
        fork_hooks.run(self._doubt)
        return objects  # type: ignore[no-any-return]

    def _read(self) -> list[Any]:
        plan, watch = self.plan, self._host.watch
        deferred.is_enabled, watch.loaded = plan.imports.is_light, plan.imports.loaded
        statements.run_guarded = self._run_guarded
        self._connect()
        if plan.permit:
            self._import(
                [each for each in plan.imports.first if not light_tensors.is_torchs(each)], "the dataset needs it"
            )
        if plan.permit and "torch" not in loaded_modules.REAL:
            light_tensors.begin(plan.permit)
        else:
            self._import(plan.imports.first, "the dataset needs it")
        for package, plugins in plan.imports.plugins.items():
            undo.later(when_imported(package, functools.partial(self._import, plugins, f"it may extend {package}")))
        if plan.imports.has_early_classes:
            early_torch.module(torch_names.DATASETS)
        kept = bulk.load(plan.bulk, plan.bulk_in_use)
        self._reader.doubts |= {text: None for each in kept for text in each.doubts}
        earlier = [each.objects for each in kept]
        freezing.freeze_if_due()
        self._submodules = loaded_modules.Submodules(plan.imports)
        loaded_modules.answer_as_the_trainer(plan.imports)
        is_complete = self._compare()
        watch.catch_up, fetching.source = self._catch_up, self._fetch
        if not early_torch.loaded(torch_names.DATASETS):
            undo.later(early_torch.when_available(torch_names.DATASETS, self._compare))
        self._stage = LOADING
        own: list[Any] = []
        undo.later((mappings := contextlib.ExitStack()).close)
        mappings.enter_context(snapshots.opened(plan.manifest))  # Later replies may hold views of its arrays.
        values = self._reader.run(plan.program, earlier, own)
        self._stage = LOADED
        self._programs += *earlier, own
        if not is_complete or self._is_behind:
            self._compare()
        return values

    def _connect(self) -> None:
        has_calls = self._assignment.has_served_calls
        pipes = [multiprocessing.from_side_table(place - has_calls) for place in (-2, -1)]
        self._requests = RequestClient(self._assignment.requester, *pipes)
        placeholder.left[:] = self.plan.left
        if has_calls:
            from spawnloader._transfer.remote.call_client import Client

            self.client = Client(self._assignment.worker_id, self._send_note, multiprocessing.from_side_table(-1))
            placeholder.client = self.client

    def _import(self, names: Iterable[str], reason: str) -> None:
        if missing := [name for name in names if name not in loaded_modules.REAL]:
            with self._host.watch.known(missing):
                for name in missing:
                    try:
                        with deferred.noting_imports(reason):
                            deferred.module_named(name)
                    except Exception as error:
                        self._doubt(f"a worker could not import {name}: {error!r}")

    def _catch_up(self) -> None:
        """After an import. A module that the trainer lacks needs no comparison."""
        new = self._host.baseline.new_modules
        if not self.plan.imports.loaded.isdisjoint(new) and not self._requests.is_inherited:
            self._compare()

    def _compare(self) -> bool:
        """Gives this host's libraries the trainer's state. Returns False if some of it must wait for the dataset."""
        baseline = self._host.baseline
        with self._lock:
            self._is_behind = True
            if self._is_busy:  # The comparison or the program that is under way has imported something.
                return False
            self._is_busy, is_complete = True, True
            try:
                while self._is_behind:
                    self._is_behind = False
                    baseline.new_modules.clear()
                    place, digest = baseline.describe()
                    touched, baseline.touched = frozenset(baseline.touched), set()
                    reply = self._ask(None, (digest, touched), tuple(place))
                    self._import(reply.imports, "the state of a library needs it")
                    baseline.read_natives_again(reply.imports)
                    self._is_behind |= bool(reply.imports)
                    if reply.counterparts is not None:
                        self._reader.counterparts = reply.counterparts
                    self._apply(self._run(reply) or ())
                    is_complete = reply.is_complete
            finally:
                self._is_busy = False
            self._submodules.attach()
            self._is_behind = not is_complete
            return is_complete

    def _apply(self, changes: Any) -> None:
        for change in changes:
            try:
                self._host.baseline.apply(Change(*change), self.plan.imports.loaded)
            except Exception as error:
                self._doubt(f"a worker could not take over the state of a library: {error!r}")

    def _fetch(self, what: int, *arguments: Any) -> Any:
        if what in (fetching.GLOBALS, fetching.MODULE, fetching.ANNOTATIONS):  # Nothing has read that code.
            light_tensors.end_for("the code uses a name that was not sent with the dataset")
        with self._lock:
            if self._is_busy:  # The program that is running is not whole, so nothing may refer to it.
                programs, conversation, stage = self._programs, self._conversation, self._stage
                self._programs, self._conversation, self._stage = self._whole
                try:
                    return self._run(self._ask(what, arguments, None))
                finally:
                    self._programs, self._conversation, self._stage = programs, conversation, stage
            self._is_busy = True
            try:
                value = self._run(self._ask(what, arguments, None))
            finally:
                self._is_busy = False
            if self._is_behind and self._stage == LOADED:
                self._compare()
            return value

    def _ask(self, what: int | None, arguments: tuple[Any, ...], place: Any) -> Reply:
        self._whole = self._programs.copy(), self._conversation, self._stage
        reply: Reply = self._requests.ask(self._conversation, self._stage, what, arguments, place)
        self._conversation = reply.conversation
        self._reader.doubts |= dict.fromkeys(reply.doubts)
        return reply

    def _run(self, reply: Reply) -> Any:
        if reply.program is None or reply.manifest is None:
            return None
        earlier = self._programs.copy()
        own: list[Any] = []
        self._programs.append(own)
        before = self._reader.doubts.copy(), self._reader.failures
        with snapshots.opened(reply.manifest), random_state.preserved():
            snapshots.keep_open()
            value = self._reader.run(reply.program, earlier, own)[0]
        if reply.is_vouched:
            self._reader.doubts, self._reader.failures = before
        return value

    def _run_guarded(self, function: Callable[[], Any], place: str) -> list[Any]:
        """Returns its result in a list, or an empty list if it failed."""
        from spawnloader._transfer.receive import write_guard

        try:
            with self._host.muted(), random_state.preserved(), self._host.baseline.unchanged(), write_guard.guarding():
                return [function()]
        except Exception as error:
            self._doubt(f"a statement failed in a worker ({place}): {error!r}")
            return []

    def _doubt(self, text: str) -> None:
        self._reader.doubts[text] = None

    @property
    def news(self) -> int:
        """A number that grows with each import and doubt."""
        return len(loaded_modules.REAL) + len(deferred.imports) + len(self._reader.doubts)

    def doubts(self) -> list[str]:
        """The plan's that matter here, and this host's own."""
        counterparts = self._reader.counterparts.keys()
        planned = (
            each.text
            for each in (self.plan.doubts if "plan" in vars(self) else ())
            if (not each.package or each.package in loaded_modules.REAL)
            and not (each.nodes and counterparts >= {*each.nodes})
        )
        return [*planned, *self._reader.doubts]

    def stop_calls(self) -> None:
        """Call it before the dataset is dropped."""
        if self.client:
            self.client.is_dropping = True
        self._host.watch.catch_up, fetching.source = lambda: None, None

    def _restore(self) -> None:
        self.is_as_new = self._host.baseline.restore(self.plan.imports.loaded)
        bulk.drop_changed(self.plan.bulk)

    def close(self) -> None:
        """Call it when nothing refers to the dataset any more."""
        _flush_files()
        self._programs, self._whole = [], ([], 0, BEFORE)
        gc.collect()  # This comes before the namespaces are cleared, since a __del__ may use them.
        self.client = placeholder.client = None
        vars(self).pop("_requests", None)
        undo.everything()


def _flush_files() -> None:
    """The collector may close a file in a cycle before the buffer in front of it, and what that held would be lost."""
    for each in gc.get_objects():
        if type(each) in _BUFFERED_FILES:
            with contextlib.suppress(OSError, ValueError):
                each.flush()
