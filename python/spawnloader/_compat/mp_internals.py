"""The private names of `multiprocessing` that a host needs to pass for one of its children."""

import copyreg
import multiprocessing
import multiprocessing.util
import os
import sys
import threading
from collections import ChainMap
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

# The reducers that are registered with ForkingPickler, alone and in front of pickle's own.
EXTRA_REDUCERS: dict[type, Any] = vars(ForkingPickler)["_extra_reducers"]
REDUCERS: Any = ChainMap(EXTRA_REDUCERS, copyreg.dispatch_table)


_process: Any = multiprocessing.process


def take_process_numbers(count: int) -> int:
    """Returns the first of the numbers that this many new children would get."""
    return [next(_process._process_counter) for _ in range(count)][0]  # type: ignore[no-any-return]  # noqa: RUF015


class _Parent(_process._ParentProcess):  # type: ignore[misc]
    def is_alive(self) -> bool:
        return True  # A host does not outlive its trainer.

    def join(self, timeout: float | None = None) -> None:
        threading.Event().wait(timeout)


class _Worker(_process.BaseProcess):  # type: ignore[misc]
    daemon = True  # Unlike stock's, it may have children all the same.


def become_child(number: int, parent: int) -> None:
    """Makes this process look like multiprocessing's child with that number."""
    process: Any = multiprocessing.current_process()
    process.__class__, process.name, process._identity = _Worker, f"Process-{number}", (number,)
    _process._parent_process = _Parent("MainProcess", parent, None)


def after_fork_steps() -> list[tuple[Any, Any]]:
    """Each function that `register_after_fork` was given, with its object."""
    util: Any = multiprocessing.util
    return [(key[2], owner) for key, owner in sorted(util._afterfork_registry.items(), key=lambda item: item[0][0])]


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
