"""Puts into words what workers are doing, and why one died."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

from spawnloader._core.errors import WorkerDied

_DOING = {
    "starting": "starting",
    "loading": "loading the dataset and the modules that it needs",
    "initialising": "running worker_init_fn or the dataset's __iter__",
    "waiting": "waiting for work",
    "sample": "fetching samples",
    "collating": "collating",
    "sending": "sending its batch",
    "leasing": "waiting for shared memory",
    "finishing": "dropping the dataset",
}
_BEFORE_TASKS = ("starting", "loading", "initialising")
_brief = reprlib.Repr()
_brief.maxlist = 16

Decode = Callable[[bytes], Any]


class Activity(NamedTuple):
    worker: int
    pid: int
    stage: str
    position: int
    progress: int
    task: bytes | None
    exit: tuple[int, bool, str, str] | None

    @property
    def is_starting(self) -> bool:
        return self.stage in ("starting", "loading")

    def indices(self, decode: Decode) -> list[Any]:
        return [] if self.task is None or self.stage in _BEFORE_TASKS else list(decode(self.task))

    def doing(self, decode: Decode) -> str:
        indices = self.indices(decode)
        text = _DOING[self.stage]
        if self.stage == "sample" and (self.position < len(indices) or len(indices) == 1):
            text = f"fetching sample {_brief.repr(indices[min(self.position, len(indices) - 1)])}"
        return f"{text}, in the batch with indices {_brief.repr(indices)}" if indices else text


def overview(activities: list[Activity], decode: Decode) -> str:
    return "".join(
        f"\n  worker {each.worker}{f' (pid {each.pid})' if each.pid else ''} is {each.doing(decode)}"
        for each in activities
    )


def death(activity: Activity, decode: Decode, hint: str, restarts: int = 0) -> WorkerDied:
    assert activity.exit
    code, crashed, meaning, stack = activity.exit
    # The opening is stock's, which people search for and tests match.
    text = (
        f"DataLoader worker (pid(s) {activity.pid}) exited unexpectedly: {meaning}. "
        f"It was worker {activity.worker}, and was {activity.doing(decode)}."
    )
    if restarts:
        text += f" Workers had been restarted {restarts} times in this epoch."
    if crashed and hint:
        text += f" {hint}"
    if stack.strip():
        text += f"\n{stack.strip()}"
    return WorkerDied(text, activity.worker, activity.pid, code, activity.indices(decode))
