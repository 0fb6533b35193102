"""Takes in what workers report after loading, and checks that the hosts which have yet to start will fit in memory."""

import pickle
import sys

from spawnloader import _native
from spawnloader._core import errors
from spawnloader._core.messages import LOAD_REPORT, LoadReport
from spawnloader._pipelines.cache import owner
from spawnloader._trainer.hosts.launch import GPU_HOST_BYTES


class TooManyWorkers(MemoryError):  # noqa: N818
    pass


class HostReports:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self.fullest: LoadReport | None = None  # The one with the most imports.
        self.host_bytes = 0
        self.doubts: dict[str, None] = {}
        self.needed_torch = ""
        self.pids: set[int] = set()
        self.travelled: dict[str, None] = {}  # The parts of libraries' state that have been sent.
        self.served: set[str] = set()  # The paths of the objects that workers have called in the trainer.

    def add(self, note: bytes) -> bool:
        """Returns whether hosts have turned out larger than was known."""
        report: LoadReport = pickle.loads(note[len(LOAD_REPORT) :])
        if self.fullest is None or len(report.imports) > len(self.fullest.imports):
            self.fullest = report
        self.doubts |= dict.fromkeys(report.doubts)
        self.needed_torch = self.needed_torch or report.needed_torch
        self.pids.add(report.pid)
        is_larger = report.private_memory > self.host_bytes * 1.25
        self.host_bytes = max(self.host_bytes, report.private_memory)
        return is_larger

    def surely_fit(self, count: int) -> bool:
        # Until a host has reported, it is taken to be as large as one with a GPU build of torch on Windows.
        return count == 0 or count * (self.host_bytes or GPU_HOST_BYTES) <= _native.memory_headroom()

    def check(self, count: int) -> None:
        """Warns or raises if this many more hosts do not fit."""
        if self.surely_fit(count) or (owner.make_room(count * self.host_bytes) and self.surely_fit(count)):
            return
        free, needed = _native.memory_headroom(), count * self.host_bytes
        fitting = self._workers - count + free // self.host_bytes
        kind = "commit" if sys.platform == "win32" else "memory"
        text = (
            f"num_workers={self._workers} needs {needed >> 20} MB more, for {count} more workers of "
            f"{self.host_bytes >> 20} MB each, but {free >> 20} MB of {kind} are free: num_workers={fitting} would fit"
        )
        if needed > _native.memory_limit_headroom():
            raise TooManyWorkers(text)
        consequence = "Windows must enlarge the paging file" if sys.platform == "win32" else "The system will swap"
        errors.warn_once(f"{text}. {consequence}", errors.PerformanceWarning)
