"""What the C++ worker loop calls: loads a dataset, answers batch requests, then resets for the next iterator."""

import contextlib
import functools
import gc
import importlib
import os
import pickle
import sys
import traceback
from typing import Any

from spawnloader import _native, _pipelines
from spawnloader._batch import exceptions, fetchers
from spawnloader._batch.encoder import ResultPickler
from spawnloader._compat import import_internals, mp_internals
from spawnloader._core import definition_ids, pools, random_state, task_encoding
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.messages import LOAD_REPORT, Assignment, EpochSettings, LoadReport, PreloadRequest, UserObjects
from spawnloader._native import BATCH, ERROR, EXHAUSTED, SKIPPED
from spawnloader._transfer import undo
from spawnloader._transfer.imports import deferred, light_tensors
from spawnloader._transfer.receive.applied import AppliedPlan, HostState
from spawnloader._transfer.send import children
from spawnloader._transfer.snapshots import READ_ONLY_HINT
from spawnloader._transfer.state.settings import set_environment
from spawnloader._worker import output, process_id, seeding
from spawnloader._worker.profile import Profile
from spawnloader._worker.reuse_policy import ReusePolicy


class _Progress:
    """Tells the trainer of each import, so that `timeout` does not count a slow start."""

    def __init__(self, connection: _native.Session) -> None:
        self._advance = connection.advance

    def find_spec(self, *_: Any) -> None:
        self._advance()


def import_ahead(names: list[str]) -> None:
    """If one fails, so will the import that a worker needs, and that one is reported."""
    for name in names:
        harmless = ModuleNotFoundError if name == "torch" else Exception  # Half of torch cannot be imported again.
        with contextlib.suppress(harmless), deferred.noting_imports("the dataset was expected to use it"):
            importlib.import_module(name)


class WorkerSession:
    def __init__(self, connection: _native.Session) -> None:
        self._connection = connection
        self._host: HostState
        self._reuse_policy = ReusePolicy()
        self._pickler = ResultPickler(connection)
        self._assignment: Assignment
        self._settings: EpochSettings
        self._applied: AppliedPlan | None = None
        self._objects: UserObjects | None = None
        self._collate: Any = None  # What the fetcher calls, in place of the user's collate_fn.
        self._fetcher: Any = None
        self._failure: BaseException | None = None
        self._is_as_new = True
        self._news = -1  # How much the trainer has heard of imports and doubts.
        self._profile = Profile(connection)
        import_internals.wrap_every_import(connection.timed_import)
        sys.meta_path.insert(0, _Progress(connection))
        process_id.watch()
        # A pool inside a dataset must not run the script either.
        definition_ids.script_is_elsewhere = True
        children.set_child_setup(int)
        os.chdir(os.path.abspath(os.sep))

    def finish_start(self) -> None:
        """Call after the first imports."""
        with contextlib.suppress(ModuleNotFoundError):  # NumPy may be on a path that only the plan will add.
            from spawnloader._tensors import activation  # noqa: F401
            from spawnloader._worker import collation  # noqa: F401
        if "torch" in sys.modules:
            from spawnloader._batch import collate  # noqa: F401
            from spawnloader._transfer.state import torch_modes  # noqa: F401
        self._host = HostState(output.muted)
        process_id.is_trainers_import = self._host.watch.is_in_known_import
        self._reuse_policy.note_threads()
        gc.freeze()

    def preload(self, payload: bytes) -> None:
        request: PreloadRequest = pickle.loads(payload)
        if not (names := [name for name in request.names if name not in sys.modules]):
            return
        set_environment(request.environment)  # Each iterator sets these two again.
        sys.path[:] = request.path
        gc.disable()
        with self._host.watch.known([]):
            import_ahead(names)
        gc.enable()
        self._reuse_policy.note_threads()
        gc.freeze()

    def accepts(self, payload: bytes) -> bool:
        self._assignment = assignment = pickle.loads(payload)
        return self._reuse_policy.accepts(assignment.environment, assignment.payload.native_calls)

    def begin(self, _payload: bytes) -> None:
        assignment = self._assignment
        self._settings = assignment.settings
        output.begin()
        self._profile.clear()
        self._applied = AppliedPlan(assignment, self._host, self._connection.note)
        try:
            self._objects = self._applied.load()
        except _native.IteratorClosed:
            self._failure = RuntimeError("the iterator has been closed")
        except Exception as error:
            self._failure = _with_note(error, "A worker failed to load the dataset.")
        output.note_inherited_handlers()
        self._report()
        if self._objects is not None:
            self._initialise(self._objects)
        self._release_trainers_objects()

    def _initialise(self, objects: UserObjects) -> None:
        from spawnloader._worker.collation import DefaultCollation

        assignment = self._assignment
        self._reuse_policy.note_threads()
        self._connection.finish_loading()
        try:
            self._collate = objects.collate_fn
            if assignment.has_default_collation:
                self._collate = DefaultCollation(self._connection, objects.collate_fn, self._settings.batched)
            else:
                self._collate = deferred.resolved(objects.collate_fn)
            self._seed()
            undo.later(when_imported("torch", self._set_up_torch))
            self._seed_datapipe()
            if objects.worker_init_fn is not None:
                objects.worker_init_fn(assignment.worker_id)
        except _native.IteratorClosed:
            self._failure = RuntimeError("the iterator has been closed")
        except Exception as error:
            self._failure = error
        else:
            self._start_epoch(assignment.position)

    def _seed(self) -> None:
        assert self._objects
        worker_id, settings = self._assignment.worker_id, self._settings
        seeding.seed_worker(settings.base_seed, worker_id)
        # The undo steps must not keep the dataset alive, so they get it from here when they need it.
        seeding.set_worker_info(
            worker_id,
            settings.num_workers,
            settings.base_seed + worker_id,
            lambda: self._objects and self._objects.dataset,
        )

    def _set_up_torch(self) -> None:
        from spawnloader._batch import collate
        from spawnloader._compat import torch_internals
        from spawnloader._worker.collation import DefaultCollation

        collation = collate.Collation(self._connection)
        undo.later(collation.close)
        if type(self._collate) is DefaultCollation:
            if self._settings.batched:
                self._collate.with_torch = functools.partial(collation.into_leaves, torch_internals.default_collate())
        elif torch_internals.is_default_collate(self._collate):
            self._collate = functools.partial(collation.into_leaves, self._collate)

    def _seed_datapipe(self) -> None:
        if self._settings.datapipe_seed is not None and self._objects:
            from spawnloader._compat import torch_internals

            torch_internals.seed_datapipe(self._objects.dataset, self._settings.datapipe_seed)

    def _start_epoch(self, pickled_position: bytes) -> None:
        assert self._objects
        worker_id, settings, dataset = self._assignment.worker_id, self._settings, self._objects.dataset
        last, self._fetcher = self._fetcher, None
        try:
            if last is not None:
                last.finish()
            if settings.reseeds:
                self._seed()
            if _pipelines.is_standalone(dataset):
                # A persistent worker's generator runs on, unless the epoch seeds it again.
                keeps = last is not None and not settings.reseeds
                self._fetcher = (
                    last
                    if keeps
                    else _pipelines.start_standalone(
                        dataset, self._connection, settings.base_seed + worker_id, settings.cache
                    )
                )
                return
            del last
            position = pickle.loads(pickled_position) if pickled_position else {}
            objects = self._objects._replace(collate_fn=self._collate)
            self._fetcher = fetchers.start(self._connection, objects, settings, worker_id, position)
            if settings.native:
                self._fetcher = _pipelines.accelerate(self._fetcher, settings.cache, self._connection)
                _pipelines.run_prepared(self._fetcher, light_tensors.chains)
            if settings.native and "torch" in sys.modules:
                self._accelerate()
            if settings.native and "torchvision" not in sys.modules:  # A sample may be the first to use it.
                undo.later(when_imported("torchvision", self._accelerate))
        except _native.IteratorClosed:
            self._failure = RuntimeError("the iterator has been closed")
        except Exception as error:
            self._failure = error

    def _accelerate(self) -> None:
        if self._objects and self._fetcher:
            collate_fn = deferred.resolved(self._objects.collate_fn) if self._settings.batched else None
            _pipelines.recognise(self._fetcher, self._objects.dataset, collate_fn)

    def _report(self) -> None:
        report = LoadReport(
            deferred.imports, self._doubts(), _native.private_memory(), os.getpid(), light_tensors.needed_torch
        )
        self._news = self._applied.news if self._applied else -1
        self._connection.note(LOAD_REPORT + pickle.dumps(report))

    def _doubts(self) -> list[str]:
        return self._applied.doubts() if self._applied else []

    def _release_trainers_objects(self) -> None:
        if self._applied and (client := self._applied.client) and client.holds_objects:
            client.release()

    def begin_epoch(self, payload: bytes) -> None:
        if self._failure is None:
            self._settings = pickle.loads(payload)
            self._seed_datapipe()
            self._start_epoch(b"")
            self._release_trainers_objects()

    def run(self, index: Any) -> None:
        connection = self._connection
        try:
            if self._fetcher is None:
                assert self._failure
                self._answer_error(self._failure)
                return
            if type(index) is bytes:
                index, seed, self._pickler.leaves.ipc_names = task_encoding.read(index)
                if seed is not None:
                    random_state.seed_all(seed)
            batch = self._fetcher.fetch(index)
            connection.enter(_native.SENDING)
            try:
                structure = self._pickler.dumps_collated(
                    (batch, self._fetcher.changes()) if self._settings.tracks_positions else batch
                )
            except RecursionError:
                raise RecursionError("a batch is nested too deeply to be sent to the trainer") from None
            # A block that nothing here refers to any more is handed over without a copy.
            del batch
            self._answer(BATCH, structure)
        except fetchers.Exhausted:
            assert self._fetcher
            self._answer(
                EXHAUSTED, self._pickler.dumps(self._fetcher.changes() if self._settings.tracks_positions else None)
            )
        except _native.IteratorClosed:
            self._answer(SKIPPED, self._pickler.dumps(None))
        except Exception as error:
            if isinstance(error, RecursionError) and "collate.py" in "".join(
                traceback.format_tb(error.__traceback__, -3)
            ):
                _with_note(error, "A sample contains itself, or is nested too deeply to be collated.")
            elif (
                isinstance(error, ValueError)
                and "read-only" in str(error)
                and self._applied
                and self._applied.plan.manifest.read_only
            ):
                _with_note(error, READ_ONLY_HINT)
            self._answer_error(error)

    def _answer(self, outcome: int, structure: bytes) -> None:
        self._pickler.leaves.end_task()
        self._release_trainers_objects()
        if self._applied and self._applied.news != self._news:
            self._report()
        output.send_pending()
        if self._profile.is_due:
            self._profile.send()
        self._connection.answer(outcome, structure)

    def _answer_error(self, error: BaseException) -> None:
        worker_id = self._assignment.worker_id
        try:
            self._answer(ERROR, exceptions.pack(error, worker_id, self._pickler.dumps))
        except _native.OutOfSharedMemory:  # It holds tensors, and there is no memory for them.
            plain = RuntimeError("".join(traceback.format_exception(error)))
            self._answer(ERROR, exceptions.pack(plain, worker_id, self._pickler.dumps))

    def drop(self) -> None:
        applied, self._applied = self._applied, None
        if applied:
            applied.stop_calls()
        self._objects = self._fetcher = self._failure = self._collate = None
        self._connection.discard_leaves()
        self._pickler = ResultPickler(self._connection)
        mp_internals.run_exit_steps()
        pools.close()
        seeding.clear_worker_info()
        if applied:
            applied.close()
            self._is_as_new = applied.is_as_new
        output.end()

    def reset(self) -> bool:
        return self._is_as_new and not process_id.may_be_a_seed and self._reuse_policy.can_be_reused()


def _with_note(error: BaseException, *notes: str) -> BaseException:
    if notes:
        vars(error)["__notes__"] = [*vars(error).get("__notes__", ()), *notes]
    return error
