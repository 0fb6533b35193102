"""Starts hosts as the trainer begins to import torch, and has them import packages when the trainer does.

How many, and which packages, is known from the script's last run. In its first run, one or two light hosts start.
"""

import atexit
import functools
import os
import sys
from collections.abc import Iterable
from typing import Any

from spawnloader._core.import_hooks import before_import
from spawnloader._core.messages import LoadReport
from spawnloader._trainer.hosts import past_runs
from spawnloader._trainer.hosts.past_runs import PastRun

_UNKNOWN_COUNT = 2
# Every host has these.
_ALWAYS = ("numpy", "spawnloader")

_prestart: list[Any] = []
_has_run = False
_script = ""  # It is set while this run's record is still to be written.
_past: PastRun | None = None
_first_signature: str | None = None  # That of the first loader with workers.


def arrange(workers: int | None) -> None:
    """`workers` is the number that every loader will have, if that is known. Without torch, nothing starts."""
    if not _has_run:
        before_import("torch", functools.partial(_start, workers))


def _start(workers: int | None) -> None:
    global _has_run, _script, _past
    path = vars(sys.modules["__main__"]).get("__file__")
    if _has_run or "--multiprocessing-fork" in sys.orig_argv or not isinstance(path, str):
        return
    _has_run = True
    try:
        from spawnloader import _native
        from spawnloader._core import pools

        if not pools.is_host:
            _past = past_runs.read(_script := os.path.abspath(path))
            atexit.register(_note_that_no_loader_had_workers, os.getpid())
            _start_hosts(workers, _native.usable_cores() - 1)
    except (OSError, MemoryError, ImportError):  # A loader will report what matters.
        return


def _start_hosts(workers: int | None, spare_cores: int) -> None:
    from spawnloader import _native
    from spawnloader._core import pools
    from spawnloader._trainer.hosts import launch

    past = _past or PastRun(min(_UNKNOWN_COUNT, spare_cores))
    is_light = "torch" not in past.packages
    count = past.workers if workers is None else workers
    if not (count and spare_cores):
        return
    loaded = [name for name in past.packages if name in sys.modules]
    requirements = launch.requirements(True, preload=loaded, host_bytes=past.host_bytes)
    # A light host is soon ready, but one that imports torch needs a core of its own.
    count = count if is_light else min(count, spare_cores)
    _prestart.append(_native.Prestart(pools.pool(), requirements, count, is_light))
    for name in past.packages:
        if name not in loaded:
            before_import(name, functools.partial(_import_too, [name]))


def _import_too(names: list[str]) -> None:
    """The hosts get the trainer's environment as it is now, because libraries read it as they are imported."""
    from spawnloader._core import pools
    from spawnloader._trainer.hosts import launch

    if _prestart and names:
        pools.pool().preload(launch.preload_request(names))


def is_learning() -> bool:
    """Whether the script's first loader has yet to give a batch."""
    return bool(_script)


def packages_for(signature: str, guessed: list[str]) -> list[str]:
    """What a loader's new hosts should import while they wait. Hosts that were started for another dataset end."""
    global _first_signature
    if _past is not None and _past.signature == signature:
        _first_signature = _first_signature or signature
        return list(dict.fromkeys([*guessed, *(name for name in _past.packages if name in sys.modules)]))
    if _first_signature is None and _past is not None and not set(_past.packages) <= set(guessed):
        _prestart.clear()
    _first_signature = _first_signature or signature
    return guessed


def hand_over(packages: list[str]) -> None:
    """Call it once a loader keeps its own hosts ready, with what they should import."""
    global _has_run
    _has_run = True
    _import_too(packages)
    _prestart.clear()


def note_first_batch(signature: str, workers: int, report: LoadReport | None) -> None:
    global _script
    if not _script or signature != _first_signature or report is None:
        return
    script, _script = _script, ""
    packages = _installed(name for each in report.imports for name in each.packages)
    if _past is None or (workers, signature) != _past[:2] or not set(packages) <= set(_past.packages):
        past_runs.write(script, PastRun(workers, signature, packages, report.private_memory))


def _installed(names: Iterable[str]) -> tuple[str, ...]:
    """Those that the trainer has imported too, in its order. Hosts never import the user's own modules."""
    wanted = set(names).difference(_ALWAYS)
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items()) if name in wanted}
    return tuple(name for name, file in files.items() if "site-packages" in str(file) or "dist-packages" in str(file))


def _note_that_no_loader_had_workers(process: int) -> None:
    """An earlier record stays, since this run may have ended early."""
    if _script and _past is None and _first_signature is None and process == os.getpid():
        past_runs.write(_script, PastRun())
