"""Starts hosts while the trainer is still importing torch, if there is a spare core and the script asks for workers."""

import contextlib
import re
import sys
from typing import Any

from spawnloader._core.import_hooks import before_import

_ASKS_FOR_WORKERS = re.compile(rb"num_workers[\"']?\s*[=:,]\s*(?!0\b|\s)(\d*)")

_prestart: list[Any] = []
_has_run = False


def arrange() -> None:
    """A script that never imports torch, or never mentions workers, starts nothing."""
    if not _has_run:
        before_import("torch", _start)


def hand_over() -> None:
    """Call it once a loader keeps its own hosts ready."""
    global _has_run
    _has_run = True
    _prestart.clear()


def _start() -> None:
    global _has_run
    main = vars(sys.modules["__main__"])
    if _has_run or "--multiprocessing-fork" in sys.orig_argv or not isinstance(path := main.get("__file__"), str):
        return
    _has_run = True
    with contextlib.suppress(OSError, MemoryError, SyntaxError, ValueError):  # A loader will report what matters.
        with open(path, "rb") as file:
            text = file.read()
        if counts := _ASKS_FOR_WORKERS.findall(text):
            _start_for(text, counts)


def _start_for(text: bytes, counts: list[bytes]) -> None:
    from spawnloader import _native
    from spawnloader._core import pools
    from spawnloader._trainer import launch

    if (cores := _native.usable_cores()) > 1 and not pools.is_host:
        count = max(int(each or cores) for each in counts)
        preload = _preload_for(text)
        requirements = launch.requirements("", True, preload=preload)
        # A light host is soon ready, but one that imports torch needs a core of its own.
        _prestart.append(
            _native.Prestart(pools.pool(), requirements, min(count, cores - 1) if preload else count, not preload)
        )


def _preload_for(text: bytes) -> list[str]:
    if b"def __getitem__" not in text and b"def __iter__" not in text:
        return []
    from spawnloader._trainer import preload
    from spawnloader._transfer import modules
    from spawnloader._transfer.send import bytecode

    methods = [
        each
        for each in bytecode.nested(modules.compile_quietly(text, "<script>"))
        if each.co_name in ("__getitem__", "__iter__")
    ]
    if b"torchvision" in text and any("transform" in name for each in methods for name in each.co_names):
        return ["torch", "torchvision"]
    return ["torch"] if any(preload.always_uses_torch(each, "torch".__eq__) for each in methods) else []
