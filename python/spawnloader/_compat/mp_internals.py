"""The private names of `multiprocessing` that a host needs to pass for one of its children."""

import copyreg
import multiprocessing
import multiprocessing.util
import os
import sys
from collections import ChainMap
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

# The reducers that are registered with ForkingPickler, alone and in front of pickle's own.
EXTRA_REDUCERS: dict[type, Any] = vars(ForkingPickler)["_extra_reducers"]
REDUCERS: Any = ChainMap(EXTRA_REDUCERS, copyreg.dispatch_table)


def name_this_process(number: int) -> None:
    """Gives this process the name and identity of multiprocessing's child with that number."""
    process: Any = multiprocessing.current_process()
    process.name, process._identity = f"Process-{number}", (number,)


def run_exit_steps() -> None:
    """Does what a child of multiprocessing does at its exit: flushes its queues and ends its pools."""
    util: Any = multiprocessing.util
    util._run_finalizers(0)
    for child in multiprocessing.active_children():
        if child.daemon:
            child.terminate()
        child.join()
    util._run_finalizers()


def resource_tracker_pipe() -> str | None:
    """On Linux, a path to the pipe of this process's resource tracker, if one runs."""
    module = sys.modules.get("multiprocessing.resource_tracker")
    descriptor = module and module._resource_tracker._fd
    return None if descriptor is None or sys.platform == "win32" else f"/proc/{os.getpid()}/fd/{descriptor}"


def use_resource_tracker(pipe: str) -> Callable[[], None]:
    """Returns a way to undo that. A tracker of the host's own would unlink the trainer's `SharedMemory` at its exit."""
    from multiprocessing import resource_tracker

    tracker = vars(resource_tracker._resource_tracker)
    own = {name: tracker[name] for name in ("_fd", "_pid")}
    tracker.update(_fd=os.open(pipe, os.O_WRONLY), _pid=None)

    def restore() -> None:
        os.close(tracker["_fd"])
        tracker.update(own)

    return restore


def before_each_start(action: Callable[[], object]) -> None:
    """Makes every `Process.start()` call the action first."""
    process: Any = multiprocessing.process.BaseProcess
    start = process.start

    def start_after_action(self: Any) -> None:
        action()
        start(self)

    process.start = start_after_action


def override_pickling(reducer_override: Callable[[Any, Any], Any]) -> Callable[[], None]:
    """Gives ForkingPickler this method, unless it has one. Returns a way to undo that."""
    if "reducer_override" in vars(ForkingPickler):
        return lambda: None
    ForkingPickler.reducer_override = reducer_override  # type: ignore[method-assign]
    return lambda: delattr(ForkingPickler, "reducer_override")
