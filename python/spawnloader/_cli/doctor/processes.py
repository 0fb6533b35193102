"""Watches and kills the processes that the self-test has started."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

from spawnloader._compat import winapi_internals

_SECONDS = 30


def eventually(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + _SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def kill(pid: int) -> None:
    with contextlib.suppress(OSError):  # It has gone already.
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def is_running(pid: int) -> bool:
    try:
        if sys.platform == "win32":
            return winapi_internals.is_running(pid)
        else:
            return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
