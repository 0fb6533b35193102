"""Decides when a wait for a batch has lasted too long."""

import sys
import time
from collections.abc import Callable

from spawnloader._native import Activity
from spawnloader._trainer.diagnosis import Decode, overview

# A forked worker has nothing to import, so `timeout` cannot have been meant for that. A worker that is starting may go
# this long between imports instead: loading torch's DLLs from a cold disk is a single one.
START_SECONDS = 60.0
# With no timeout, a wait this long is reported once.
STALL_SECONDS = 120.0


class WaitTimer:
    """Times one wait for a batch."""

    def __init__(self, timeout: float, activities: Callable[[], list[Activity]], decode: Decode, waited: float) -> None:
        self._timeout = timeout
        self._activities = activities
        self._decode = decode
        self._since = time.monotonic() - waited
        self._starting: list[tuple[int, int, int]] = []

    def check(self, may_report: bool) -> bool:
        """Raises at the timeout. Returns True if it has reported a stall."""
        activities = self._activities()
        starting = [(each.worker, each.stage, each.progress) for each in activities if each.is_starting]
        now = time.monotonic()
        if starting != self._starting:
            self._starting, self._since = starting, now
        elapsed = now - self._since
        if self._timeout > 0:
            if elapsed >= max(self._timeout, START_SECONDS if starting else 0):
                where = overview(activities, self._decode)
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds{where}")
        elif may_report and elapsed >= STALL_SECONDS and sys.stderr is not None:
            where = overview(activities, self._decode)
            print(f"spawnloader: no batch for {elapsed:.0f} seconds; still waiting{where}", file=sys.stderr, flush=True)
            return True
        return False
