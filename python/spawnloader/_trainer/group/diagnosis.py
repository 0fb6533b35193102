"""Adds a task's indices, which only Python can decode, to the messages about slow and dead workers."""

import errno
import os
import reprlib
from collections.abc import Callable
from typing import Any

from spawnloader._core.errors import WorkerDied
from spawnloader._native import Activity

Decode = Callable[[bytes], list[Any]]


def indices_of(activity: Activity, decode: Decode) -> list[Any]:
    return [] if activity.task is None else decode(activity.task)


def _texts(indices: list[Any]) -> list[str]:
    return [reprlib.repr(index).encode(errors="replace").decode() for index in indices]


def overview(activities: list[Activity], decode: Decode) -> str:
    return "".join(f"\n  {each.describe(_texts(indices_of(each, decode)))}" for each in activities)


def death(activity: Activity, decode: Decode, hint: str, restarts: int = 0) -> WorkerDied | OSError:
    advice = [f"Workers had been restarted {restarts} times in this epoch."] if restarts else []
    if activity.crashed and hint:
        advice.append(hint)
    indices = indices_of(activity, decode)
    text = activity.describe_death(_texts(indices), " ".join(advice))
    if not activity.pid and os.strerror(errno.EMFILE) in text:  # There was no process to die.
        return OSError(errno.EMFILE, "Too many open files. Raise the limit with ulimit -n, or lower num_workers")
    return WorkerDied(text, activity.worker, activity.pid, activity.exit_code or 0, indices)
