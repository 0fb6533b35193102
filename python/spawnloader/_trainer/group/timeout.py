"""Decides when a wait for a batch has lasted too long."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from spawnloader._native import INITIALISING, Activity
from spawnloader._trainer.group.diagnosis import Decode, overview

# A forked worker has nothing to import, so `timeout` cannot have been meant for that. A worker that is starting may go
# this long between imports instead: loading torch's DLLs from a cold disk is a single one.
START_SECONDS = 60.0
# With no timeout, a wait this long is reported once.
STALL_SECONDS = 120.0
# A start that takes this long is explained to someone who is watching a terminal.
SLOW_START_SECONDS = 5.0


def _is_watched() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # It may be None, closed, or a user's object with only write().
        return False


def _say(text: str) -> None:
    print(f"spawnloader: {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def announced_if_slow(activity: str) -> Iterator[None]:
    """For a part of the start that the trainer does itself, and during which it cannot look at the clock."""
    if not _is_watched():
        yield
        return
    timer = threading.Timer(SLOW_START_SECONDS, _say, [f"still {activity} after {SLOW_START_SECONDS:.0f} seconds"])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


class WaitTimer:
    """Times one wait for a batch."""

    def __init__(self, timeout: float, activities: Callable[[], list[Activity]], decode: Decode, waited: float) -> None:
        self._timeout = timeout
        self._activities = activities
        self._decode = decode
        self._began = self._since = time.monotonic() - waited
        self._is_a_start = self._has_explained_start = False
        self._starting: list[tuple[int, int, int]] = []

    def check(self, may_report: bool) -> bool:
        """Raises at the timeout. Returns True if it has reported a stall."""
        activities = self._activities()
        starting = [(each.worker, each.stage, each.progress) for each in activities if each.is_starting]
        now = time.monotonic()
        if starting != self._starting:
            self._starting, self._since = starting, now
        elapsed = now - self._since
        self._explain_slow_start(activities, now - self._began)
        if self._timeout > 0:
            if elapsed >= max(self._timeout, START_SECONDS if starting else 0):
                where = overview(activities, self._decode)
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds{where}")
        elif may_report and elapsed >= STALL_SECONDS and sys.stderr is not None:
            where = overview(activities, self._decode)
            _say(f"no batch for {elapsed:.0f} seconds; still waiting{where}")
            return True
        return False

    def _explain_slow_start(self, activities: list[Activity], waited: float) -> None:
        self._is_a_start |= any(each.stage <= INITIALISING for each in activities)
        if self._is_a_start and waited >= SLOW_START_SECONDS and not self._has_explained_start and _is_watched():
            self._has_explained_start = True
            _say(f"waiting for the workers to start, for {waited:.0f} seconds now{overview(activities, self._decode)}")
