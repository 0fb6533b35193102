"""Drives the workers of one iterator: sends the dataset and the tasks, takes in results, and handles deaths."""

import pickle
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from spawnloader import _native
from spawnloader._core import pools, task_encoding, worker_positions
from spawnloader._core.messages import LOAD_REPORT, PROFILE, EpochSettings
from spawnloader._core.options import Options
from spawnloader._core.pools import SLICE_SECONDS
from spawnloader._core.worker_positions import WorkerPosition
from spawnloader._cuda import batches
from spawnloader._native import BATCH, DEATH, ERROR, FINISHED, NEEDS_TASK, NOTE, NOTHING, Activity
from spawnloader._pipelines import times
from spawnloader._trainer.group import diagnosis, worker_output
from spawnloader._trainer.group.python_protocol import PythonProtocol, WorkerProtocol
from spawnloader._trainer.group.timeout import WaitTimer
from spawnloader._trainer.hosts.host_reports import HostReports
from spawnloader._trainer.hosts.scaling import Scaling
from spawnloader._trainer.stats import EpochStats
from spawnloader._trainer.timing.functions import FunctionTimes
from spawnloader._transfer.remote import call_client
from spawnloader._transfer.remote.call_server import Server

# A sample that has killed this many workers in a row will kill the next one too.
_MOST_DEATHS_AT_ONE_SAMPLE = 5
_LONGEST_LOG = 256
INTERRUPTED = "an interruption made this iterator lose a batch: iterate the loader again"


class TaskResult(NamedTuple):
    kind: int
    count_so_far: int
    worker: int = 0
    task: int = 0
    value: Any = None  # The batch, or the exception.
    changes: WorkerPosition | None = None


class Schedule(NamedTuple):
    prefetch: int
    in_order: bool
    first_worker: int
    scaling: Scaling | None = None


class TaskLog(NamedTuple):
    """What workers have been asked since they started, so that the trainer can do the same."""

    settings: EpochSettings
    positions: list[WorkerPosition]
    tasks: dict[int, tuple[Any, int | None]]  # The index and seed of each.
    results: list[tuple[int, int, int]]  # The worker, task and kind of each that has been delivered.


class WorkerGroup:
    def __init__(
        self,
        protocol: WorkerProtocol,
        requirements: _native.HostRequirements,
        settings: EpochSettings,
        options: Options,
        schedule: Schedule,
        positions: list[WorkerPosition],
    ) -> None:
        self._protocol: WorkerProtocol | None = protocol
        self._settings, self._options = settings, options
        self._positions = list(positions)  # These include results that the lookahead has taken and the user has not.
        self._pool = pools.pool(options.uploads)
        self._window = schedule.prefetch * settings.num_workers
        self.handle = _native.WorkerGroup(
            self._pool,
            requirements,
            [protocol.begin(worker, settings, position) for worker, position in enumerate(positions)],
            schedule.prefetch,
            schedule.in_order,
            settings.seeds_batches and not settings.iterable,
            schedule.first_worker,
            options.max_shared_bytes,
            options.max_restarts > 0,
            schedule.scaling.active if schedule.scaling else settings.num_workers,
        )
        self._server, self._scaling = protocol.server, schedule.scaling
        if self._scaling:
            self._scaling.restart()
        self.hosts = HostReports(settings.num_workers)
        if self._server:
            self.hosts.served = self._server.served
        self.log: TaskLog | None = None
        if isinstance(protocol, PythonProtocol):
            self.log, self.hosts.travelled = TaskLog(settings, list(positions), {}, []), protocol.supplier.travelled
        self._receiver: batches.Receiver | None = None
        self._deaths: list[tuple[bytes | None, int]] = []
        self._times = times.Times()
        self._functions = FunctionTimes()
        self.epoch_stats = EpochStats(self._measure)
        self._closed = False
        self._reported_stall = False

    @property
    def is_open(self) -> bool:
        return not (self._closed or self.handle.inherited or self.handle.wait_until_stopped(0))

    @property
    def is_inherited(self) -> bool:
        return self.handle.inherited

    @property
    def delivered(self) -> int:
        return self.handle.delivered

    @property
    def has_lost_a_call(self) -> bool:
        """Whether an exception, such as Ctrl+C, cut short the serving of a call. Its worker may wait for ever."""
        return (note := self.handle.unhandled_note) is not None and note.startswith(call_client.NOTE)

    def submit(self, index: Any, seed: int | None = None) -> int | None:
        if self._protocol is None:
            return None
        task = self._submit(self._protocol.task(index, self._settings, seed))
        if self.log is not None and task is not None:
            self.log.tasks[task] = index.copy() if type(index) is list else index, seed
            if len(self.log.results) > _LONGEST_LOG:
                self.log = None
        return task

    def _submit(self, payload: bytes) -> int | None:
        if self._receiver is None:
            return self.handle.submit(payload)
        blocks = self._receiver.take_blocks()
        task = self.handle.submit(
            task_encoding.offered(payload, {ordinal: block.ipc_name for ordinal, block in blocks.items()})
        )
        self._receiver.lease(task, blocks)
        return task

    def end_tasks(self) -> None:
        """Lets other iterators have the hosts of workers that have answered their tasks."""
        if self._protocol is not None:
            self.handle.end_tasks()

    def begin_epoch(self, settings: EpochSettings) -> None:
        self._settings = settings
        self._positions = [worker_positions.for_next_epoch(position) for position in self._positions]
        self._deaths.clear()
        self.log = None
        self._times.clear()
        self._functions = FunctionTimes()
        if self._scaling:
            self._scaling.restart()
        self.handle.begin_epoch(pickle.dumps(settings))
        if self._receiver is not None:
            self._receiver.begin_epoch()

    def take(self, timeout: float | None, feed: Callable[[], None]) -> TaskResult | None:
        """Returns the next result, or the end of the epoch. Raises if a worker dies or the timeout passes.

        A timeout of 0 is none, and with None it does not wait. It calls `feed` when workers could use another task.
        """
        if self._server and self.has_lost_a_call:
            raise RuntimeError(INTERRUPTED)
        timer = None
        first = 0.0 if timeout is None else min(timeout or SLICE_SECONDS, SLICE_SECONDS)
        while True:
            if self._scaling is None:
                kind, body, count = self.handle.next(first)
            else:
                kind, body, count = self._next_while_scaling(self._scaling, first)
            if kind < NOTE:
                return self._open(kind, count, *body)
            if kind == FINISHED:
                return TaskResult(kind, count)
            if kind == DEATH:
                self._handle_death(*body)
            elif kind == NOTE:
                self._handle_note(body)
            elif kind == NEEDS_TASK:
                feed()
            elif timeout is None:
                return None
            elif self._server and self._server.is_contended:
                self._free_stuck_holder(self._server)
            # This runs after a note too, so that a worker that is stuck but keeps printing still times out.
            if timeout is not None:
                timer = timer or WaitTimer(timeout, self._activities, self._indices, first * (kind == NOTHING))
                self._reported_stall |= timer.check(not self._reported_stall)

    def _next_while_scaling(self, scaling: Scaling, seconds: float) -> tuple[int, Any, int]:
        began = time.monotonic()
        event = self.handle.next(seconds)

        def has_room(count: int) -> bool:
            """While a host starts, waiting says nothing about the number."""
            is_starting = any(self.activity(worker).is_starting for worker in range(scaling.active))
            return not is_starting and self.hosts.surely_fit(2 * count)

        def busy_seconds() -> float:
            return sum(each["sample_seconds"] + each["collation_seconds"] for each in self._measure()["workers"])

        if not self._closed and scaling.after_wait(time.monotonic() - began, busy_seconds, has_room):
            self.handle.set_active_workers(scaling.active)
        return event

    def _free_stuck_holder(self, server: Server) -> None:
        """A worker that waits for memory may get none until the workers behind it have finished their batches."""
        if server.holder is not None and self.activity(server.holder).stage == _native.LEASING:
            self.handle.unhandled_note = call_client.NOTE  # The calls that were waiting run now.
            server.release(server.holder)
            self.handle.unhandled_note = None

    def _unstarted(self) -> int:
        return 0 if self._scaling else sum(each.pid == 0 for each in self._activities())

    def check_memory(self) -> None:
        """If the hosts might not fit, waits for the first to report its size. Raises `TooManyWorkers`."""
        new_hosts = self._settings.num_workers - len(self._pool.view()[0])
        if isinstance(self._protocol, PythonProtocol) and new_hosts > 0 and not self.hosts.surely_fit(new_hosts):
            began = time.perf_counter()
            self.wait_for_report()
            self.epoch_stats.clock.known["starting"] += time.perf_counter() - began

    def wait_for_report(self) -> None:
        while self.hosts.fullest is None and self.is_open:
            if (note := self.handle.next_note(SLICE_SECONDS)) is not None:
                self._handle_note(note)

    def _open(self, kind: int, count: int, worker: int, structure: bytes, leaves: list[Any], task: int) -> TaskResult:
        assert self._protocol
        value = changes = None
        try:
            if kind == BATCH:
                value = self._protocol.batch(structure, leaves)
                if self._settings.tracks_positions:
                    value, changes = value
            elif kind == ERROR:
                value = self._protocol.error(structure, leaves, worker)
            else:
                changes = self._protocol.batch(structure, leaves)
        except Exception as error:
            kind, value = ERROR, error
        if changes:
            self._positions[worker] = worker_positions.advanced(self._positions[worker], changes)
        if self._receiver is not None:
            self._receiver.release(task)
        if self.log is not None:
            self.log.results.append((worker, task, kind))
        return TaskResult(kind, count, worker, task, value, changes)

    def _handle_note(self, note: bytes) -> None:
        if note.startswith(times.NOTE):
            self._times.add_note(note)
        elif note.startswith(PROFILE):
            self._functions.add_note(note)
        elif note.startswith(LOAD_REPORT):
            if self.hosts.add(note) and not self._closed:
                self.hosts.check(self._unstarted())
        elif note.startswith(call_client.NOTE):
            if self._server and not self._closed:
                began = time.perf_counter()
                self._server.handle(note)
                self.epoch_stats.clock.known["serving"] += time.perf_counter() - began
        elif not note.startswith(batches.NOTE):
            worker_output.deliver(note)
        elif not self._closed:
            self._receiver = self._receiver or batches.Receiver(self.handle, self._window)
            self._receiver.handle_note(note)
        self.handle.unhandled_note = None

    def _handle_death(self, last: Activity, replaceable: bool) -> None:
        if pools.is_exiting and threading.current_thread().daemon:
            raise SystemExit  # It ends the thread without a word.
        assert self._protocol
        self._deaths.append((last.task, last.position))
        allowed, hint = self._options.max_restarts, self._protocol.crash_hint
        is_repeating = (
            bool(diagnosis.indices_of(last, self._indices))
            and self._deaths.count(self._deaths[-1]) >= _MOST_DEATHS_AT_ONE_SAMPLE
        )
        if replaceable and len(self._deaths) <= allowed and not is_repeating:
            self.handle.restart(
                last.worker, self._protocol.begin(last.worker, self._settings, self._positions[last.worker])
            )
            what = diagnosis.death(last, self._indices, hint)
            warnings.warn(
                f"spawnloader: restart {len(self._deaths)} of {allowed}. {what}", RuntimeWarning, stacklevel=6
            )
            return
        self._closed = True
        self._deaths.pop()
        raise diagnosis.death(last, self._indices, hint, len(self._deaths))

    def close(self, seconds: float) -> None:
        """Stops the workers, and waits that long for them to drop the dataset."""
        self._closed = True
        if self.handle.inherited:
            return
        self.handle.stop()
        if self._server:
            self._server.close()
            self._server = None
        if (protocol := self._protocol) is not None:
            self.epoch_stats.stop(self._measure())
            self._protocol = None
            self.log = None
            protocol.close()
            # Workers may still have device blocks open. The payload is needed only by one that is about to read it.
            if blocks := [*protocol.kept, *(self._receiver.close() if self._receiver else ())]:
                pools.keep_until_finished(self.handle, blocks)
            self._receiver = None
        deadline = time.monotonic() + seconds
        while True:
            left = deadline - time.monotonic()
            kind, body, _ = self.handle.next(min(left, SLICE_SECONDS))
            if kind == NOTE:
                self._handle_note(body)
            elif kind == FINISHED or left <= 0:
                break
        pools.release_kept()

    def _measure(self) -> dict[str, Any]:
        count, blocked, workers, slowest, (age, spans) = self.handle.counters()
        _, capacity, used = self._pool.view()
        parts = ("batches", "sample_seconds", "collation_seconds", "idle_seconds")
        samples = [(seconds, position, self._indices(task)) for seconds, position, task in slowest]
        return {
            "batches": count,
            "blocked": blocked,
            "functions": self._functions.largest(),
            "served": sorted(self.hosts.served),
            "workers": [dict(zip(parts, each, strict=True)) for each in workers],
            "slowest": [
                {"indices": indices[at : at + 1] or indices, "seconds": seconds} for seconds, at, indices in samples
            ],
            "shared_bytes": used,
            "pool_bytes": capacity,
            "restarts": len(self._deaths),
            "cuda_route": self._receiver.route if self._receiver else None,
            "seeds_batches": self._settings.seeds_batches,
            "times": self._times,
            "timeline": (time.time() - age, spans),
        }

    def activity(self, worker: int, seconds: float = 0) -> Activity:
        return self.handle.activity(worker, seconds)

    def _activities(self) -> list[Activity]:
        return [self.activity(worker) for worker in range(self._settings.num_workers)]

    def _indices(self, task: bytes) -> list[Any]:
        if self._settings.iterable or self._protocol is None:
            return []
        try:
            index = self._protocol.index_in(task)
            return list(index) if self._settings.batched else [index]
        except Exception:  # A sampler may yield anything, and this is only for a report.
            return []
