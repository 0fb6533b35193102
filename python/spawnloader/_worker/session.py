"""What the C++ worker loop calls: loads a dataset, answers batch requests, then resets for the next iterator."""

import contextlib
import functools
import gc
import io
import os
import pickle
import sys
import traceback
from typing import Any

from spawnloader import _native, _pipelines
from spawnloader._batch import exceptions, fetchers
from spawnloader._batch.encoder import ResultPickler
from spawnloader._compat import mp_internals
from spawnloader._core import definition_ids, pools, random_state, task_encoding
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.messages import Assignment, EpochSettings, UserObjects
from spawnloader._native import BATCH, ERROR, EXHAUSTED, SKIPPED
from spawnloader._transfer import children, live, rebuild, undo
from spawnloader._transfer.payload import READ_ONLY_HINT
from spawnloader._worker import output
from spawnloader._worker.reuse_policy import ReusePolicy
from spawnloader._worker.seeding import seed_worker
from spawnloader._worker.unpack import unpack
from spawnloader._worker.user_modules import UserModules

_BUFFERED_FILES = frozenset([io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom])


class _Progress:
    """Tells the trainer of each import, so that `timeout` does not count a slow start."""

    def __init__(self, connection: _native.Session) -> None:
        self._advance = connection.advance

    def find_spec(self, *_: Any) -> None:
        self._advance()


class WorkerSession:
    def __init__(self, connection: _native.Session) -> None:
        self._connection = connection
        self._home = os.path.abspath(os.sep)
        self._modules = UserModules()
        self._reuse_policy = ReusePolicy()
        self._pickler = ResultPickler(connection)
        self._assignment: Assignment
        self._settings: EpochSettings
        self._objects: UserObjects | None = None
        self._fetcher: fetchers.Fetcher | None = None
        self._users_collate: Any = None
        self._failure: BaseException | None = None
        self._read_only = False
        sys.meta_path.insert(0, _Progress(connection))
        # A pool inside a dataset must not run the script either.
        definition_ids.script_is_elsewhere = True
        children.set_child_setup(int)
        os.chdir(self._home)

    def finish_start(self) -> None:
        """Call after the first imports."""
        if "torch" in sys.modules:
            from spawnloader._batch import collate  # noqa: F401
            from spawnloader._transfer import (
                tensors,  # noqa: F401
                torch_modes,  # noqa: F401
            )
        self._reuse_policy.note_threads()
        gc.freeze()

    def accepts(self, payload: bytes) -> bool:
        self._assignment = assignment = pickle.loads(payload)
        return self._modules.agree_with(assignment.payload.versions) and self._reuse_policy.accepts(
            assignment.environment
        )

    def begin(self, _payload: bytes) -> None:
        assignment = self._assignment
        self._settings = assignment.settings
        output.begin()
        mp_internals.name_this_process(assignment.worker_id + 1)
        try:
            self._objects, label = unpack(assignment, self._modules)
        except Exception as error:
            self._failure = _with_note(
                error, "A worker failed to load the dataset.", *self._modules.skipped_statements()
            )
            return
        self._users_collate = self._objects.collate_fn if self._settings.batched else None
        self._read_only = label.manifest.read_only
        self._reuse_policy.note_threads()
        self._connection.enter(_native.INITIALISING)
        seed_worker(self._settings.base_seed, assignment.worker_id)
        undo.later(when_imported("torch", self._set_up_torch))
        try:
            self._seed_datapipe()
            if self._objects.worker_init_fn is not None:
                self._objects.worker_init_fn(assignment.worker_id)
        except Exception as error:
            self._failure = error
        else:
            self._start_epoch(assignment.position)

    def _set_up_torch(self) -> None:
        from spawnloader._batch import collate
        from spawnloader._compat import torch_internals

        self._set_worker_info()
        undo.later(torch_internals.clear_worker_info)
        collation = collate.Collation(self._connection)
        undo.later(collation.close)
        if self._objects and torch_internals.is_default_collate(self._objects.collate_fn):
            self._objects = self._objects._replace(
                collate_fn=functools.partial(collation.into_leaves, self._objects.collate_fn)
            )

    def _set_worker_info(self) -> None:
        if self._objects and (torch := sys.modules.get("spawnloader._compat.torch_internals")):
            worker_id, settings = self._assignment.worker_id, self._settings
            torch.set_worker_info(
                worker_id, settings.num_workers, settings.base_seed + worker_id, self._objects.dataset
            )

    def _seed_datapipe(self) -> None:
        if self._settings.datapipe_seed is not None and self._objects:
            from spawnloader._compat import torch_internals

            torch_internals.seed_datapipe(self._objects.dataset, self._settings.datapipe_seed)

    def _start_epoch(self, pickled_position: bytes) -> None:
        assert self._objects
        worker_id = self._assignment.worker_id
        last, self._fetcher = self._fetcher, None
        try:
            if last is not None:
                last.finish()
            del last
            if self._settings.reseeds:
                seed_worker(self._settings.base_seed, worker_id)
                self._set_worker_info()
            position = pickle.loads(pickled_position) if pickled_position else {}
            self._fetcher = fetchers.start(self._connection, self._objects, self._settings, worker_id, position)
            if self._settings.native:
                self._fetcher = _pipelines.accelerate(
                    self._fetcher, self._objects.dataset, self._users_collate, self._connection
                )
        except _native.IteratorClosed:
            self._failure = RuntimeError("the iterator has been closed")
        except Exception as error:
            self._failure = error

    def begin_epoch(self, payload: bytes) -> None:
        if self._failure is None:
            self._settings = pickle.loads(payload)
            self._seed_datapipe()
            self._start_epoch(b"")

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
            elif self._read_only and isinstance(error, ValueError) and "read-only" in str(error):
                _with_note(error, READ_ONLY_HINT)
            elif isinstance(error, NameError):
                _with_note(error, *self._modules.skipped_statements())
            self._answer_error(error)

    def _answer(self, outcome: int, structure: bytes) -> None:
        self._pickler.leaves.end_task()
        output.send_pending()
        self._connection.answer(outcome, structure)

    def _answer_error(self, error: BaseException) -> None:
        worker_id = self._assignment.worker_id
        try:
            self._answer(ERROR, exceptions.pack(error, worker_id, self._pickler.dumps))
        except _native.OutOfSharedMemory:  # It holds tensors, and there is no memory for them.
            plain = RuntimeError("".join(traceback.format_exception(error)))
            self._answer(ERROR, exceptions.pack(plain, worker_id, self._pickler.dumps))

    def drop(self) -> None:
        self._objects = self._fetcher = self._failure = self._users_collate = None
        self._connection.discard_leaves()
        self._pickler = ResultPickler(self._connection)
        mp_internals.run_exit_steps()
        pools.close()
        if (torch := sys.modules.get("spawnloader._compat.torch_internals")) is not None:
            torch.clear_worker_info()
        _flush_files()
        gc.collect()  # This comes before the namespaces are cleared, since a __del__ may use them.
        undo.everything()
        self._modules.restore()
        rebuild.forget()
        definition_ids.forget_copies()
        gc.collect()
        live.forget()
        os.chdir(self._home)
        output.end()

    def reset(self) -> bool:
        return self._reuse_policy.can_be_reused()


def _flush_files() -> None:
    """The collector may close a file in a cycle before the buffer in front of it, and what that held would be lost."""
    for each in gc.get_objects():
        if type(each) in _BUFFERED_FILES:
            with contextlib.suppress(OSError, ValueError):
                each.flush()


def _with_note(error: BaseException, *notes: str) -> BaseException:
    if notes:
        vars(error)["__notes__"] = [*vars(error).get("__notes__", ()), *notes]
    return error
