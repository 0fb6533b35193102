"""Checks workers' first batches against the trainer's own, if the plan or a host has a doubt."""

import contextlib
import gc
import logging
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

from spawnloader._core import errors
from spawnloader._core.introspection import attributes_of, is_a, package_of
from spawnloader._core.messages import UserObjects
from spawnloader._native import BATCH, ERROR, EXHAUSTED
from spawnloader._trainer.checks import comparison
from spawnloader._trainer.checks.emulation import Emulation, Outcome
from spawnloader._trainer.checks.local_group import LocalGroup
from spawnloader._trainer.checks.users_state import UsersState
from spawnloader._trainer.epochs.history import LoaderHistory
from spawnloader._trainer.group.worker_group import TaskLog, TaskResult, WorkerGroup
from spawnloader._transfer.remote import placeholder
from spawnloader._transfer.send import payload
from spawnloader._transfer.send.payload import DatasetPayload

_FEWEST_SAMPLES = 8
_MOST_RUNS = 4  # To find the fields that differ between any two runs.
_CURE = "Make that object or setting in worker_init_fn, or see spawnloader.register_reducer and register_state"


def fall_back(history: LoaderHistory, name: str, reason: str) -> None:
    history.fallback = reason
    errors.warn_once(
        f"a {name} is loaded in this process, one batch at a time, which is as slow as num_workers=0: "
        f"{reason}. {_CURE}",
        errors.PerformanceWarning,
    )


def whole_state(objects: UserObjects) -> UsersState:
    """For a loader of which nothing has been sent."""
    payload.libraries().add_new_modules()
    names = sorted({"__main__", *payload.libraries().users})
    return UsersState(objects, [attributes_of(sys.modules.get(name)) for name in names], lambda _: True)


class Check:
    def __init__(self, objects: UserObjects, sent: DatasetPayload, history: LoaderHistory, name: str) -> None:
        self._objects, self._sent, self._history, self._name = objects, sent, history, name
        self._state: UsersState | None = None
        self._emulation: Emulation | None = None
        self._replayed = 0
        self._samples = 0  # How many have been equal since the latest new doubt.
        self._open: set[str] = set()

    def examine(self, group: WorkerGroup, result: TaskResult) -> tuple[TaskResult, LocalGroup | None]:
        """Returns the result to hand over, and if the workers cannot go on, the group that takes their place."""
        doubts = [each for each in group.hosts.doubts if each not in self._history.checked]
        is_refused = result.kind == ERROR and placeholder.has_caused(result.value)
        if result.kind == ERROR and self._sent.context.on_request:
            doubts.append("a model's weights are sent only when used, and native code may not ask for them")
        if result.kind not in (BATCH, ERROR, EXHAUSTED) or not (doubts or is_refused):
            return result, None
        if obstacle := self._obstacle(group.log, is_refused):
            if doubts:
                self._history.checked.update(doubts)
                errors.warn_once(
                    f"workers may differ from forked ones: {doubts[0]}. That is not checked, since {obstacle}"
                )
            return result, None
        assert group.log
        if not self._open.issuperset(doubts):
            self._open, self._samples = set(doubts), 0
        unchanged = [each for each in self._sent.copies if each.is_current()]
        try:
            with _silence():
                ours = self._catch_up(group.log)
                difference = self._difference(group, ours, result, unchanged)
        finally:
            for each in unchanged:
                each.write_back()
        if not difference:
            index = group.log.tasks[result.task][0]
            self._samples += len(index) if group.log.settings.batched and hasattr(index, "__len__") else 1
            if self._samples >= _FEWEST_SAMPLES or len(group.log.results) == len(group.log.tasks):
                self._history.checked.update(doubts)
                self._emulation, self._state, self._replayed = None, None, 0
                if any("subclasses" in each for each in doubts):
                    gc.collect()  # A class that a sample has made here would stay among its base's subclasses.
            return result, None
        cause = "; ".join(doubts[:3]) if doubts else "a worker needs an object that stays in this process"
        fall_back(self._history, self._name, f"{cause}, and a worker's batch was not the same ({difference})")
        return result._replace(kind=ours.kind, value=ours.value, changes=ours.changes), self._take_over(group, ours)

    def _obstacle(self, log: TaskLog | None, is_refused: bool) -> str:
        if log is None:
            return "the workers have come too far for this process to follow"
        # Reading a sample here would take it from the workers, or count it twice.
        for kind in set(map(type, (*self._sent.program.objects, *self._sent.left))):
            if package_of(kind) == "multiprocessing" and not (is_refused or kind.__name__.endswith("Lock")):
                return f"the dataset shares a {kind.__name__} with its workers"
        copies = self._users_state().copies
        used = [
            each for each in copies.uncopyable if is_a(each, Iterator) and self._sent.program.native.has_copied(each)
        ]
        if used and not is_refused:
            return f"the dataset holds a {type(used[0]).__name__}, which that would use up"
        copies.replay(used)
        return ""

    def _users_state(self) -> UsersState:
        if self._state is None:
            programs = [each.native for each in (self._sent.program, *self._sent.bulk, *self._sent.later_programs)]
            namespaces = [each for each, _ in self._sent.code.namespaces.values()]

            def is_used(value: Any) -> bool:
                return is_a(value, tuple) or any(each.has_copied(value) for each in programs)

            self._state = UsersState(self._objects, namespaces, is_used)
        return self._state

    def _new_emulation(self, log: TaskLog) -> Emulation:
        emulation = Emulation(self._objects, self._users_state(), log.settings, log.positions)
        emulation.is_check = True
        return emulation

    def _catch_up(self, log: TaskLog) -> Outcome:
        """Makes the batches that the workers have delivered, and returns the latest."""
        self._emulation = self._emulation or self._new_emulation(log)
        waiting, self._replayed = log.results[self._replayed :], len(log.results)
        return _replay(self._emulation, log, waiting)

    def _difference(self, group: WorkerGroup, ours: Outcome, theirs: TaskResult, unchanged: list[Any]) -> str:
        assert group.log
        if ours.kind != BATCH or theirs.kind != BATCH:
            if ours.kind == theirs.kind:
                return ""
            side, error = ("a worker", theirs.value) if theirs.kind == ERROR else ("this process", ours.value)
            lines = str(error).strip().splitlines()[-1:]
            return f"only {side} raised {type(error).__name__}: {''.join(lines)[:200]}" if error else "one ended early"
        pids = [(os.getpid(), pid) for pid in group.hosts.pids]
        found = {field: detail for field, _, detail in comparison.differences(ours.value, theirs.value, pids)}
        for _ in range(_MOST_RUNS - 1):
            if not found:
                break
            for each in unchanged:
                each.write_back()
            again = _replay(self._new_emulation(group.log), group.log, group.log.results)
            for field, _, _ in comparison.differences(ours.value, again.value):
                found = {name: detail for name, detail in found.items() if not name.startswith(field)}
        return next((f"{field and 'field '}{field}{field and ': '}{detail}" for field, detail in found.items()), "")

    def _take_over(self, group: WorkerGroup, latest: Outcome) -> LocalGroup:
        log = group.log
        assert log and self._emulation
        self._emulation.is_check = False
        local = LocalGroup(self._emulation, log.settings.num_workers, log.results[-1][0] + 1)
        done = {task for _, task, _ in log.results}
        local.tasks.extend((task, *each) for task, each in log.tasks.items() if task not in done)
        local.exhausted = {worker for worker, _, kind in log.results[:-1] if kind == EXHAUSTED}
        local.exhausted |= {log.results[-1][0]} if latest.kind == EXHAUSTED else set()
        local.next_task, local.delivered = max(log.tasks) + 1, group.delivered
        local.hosts, local.epoch_stats.clock = group.hosts, group.epoch_stats.clock
        return local


class _Filtered:
    """A stream that drops what one thread writes."""

    def __init__(self, stream: Any, thread: int) -> None:
        self._stream, self._thread = stream, thread

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else int(self._stream.write(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """The workers' prints and log records have been shown already."""
    thread, handle = threading.get_ident(), logging.Logger.handle
    out, errors = _Filtered(sys.stdout, thread), _Filtered(sys.stderr, thread)
    logging.Logger.handle = lambda *args: None if threading.get_ident() == thread else handle(*args)  # type: ignore[method-assign]
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
            yield
    finally:
        logging.Logger.handle = handle  # type: ignore[method-assign]


def _replay(emulation: Emulation, log: TaskLog, results: list[tuple[int, int, int]]) -> Outcome:
    outcome = Outcome(EXHAUSTED)
    for worker, task, kind in results:
        if kind in (BATCH, ERROR, EXHAUSTED):
            outcome = emulation.run(worker, *log.tasks[task])
    return outcome
