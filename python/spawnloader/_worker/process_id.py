"""Notices a worker that may take a seed from its process id. Forked workers get new ids in each epoch."""

import dis
import functools
import os
import re
import sys
from collections.abc import Callable
from types import CodeType, FrameType

from spawnloader._transfer import packages

_SEEDING = re.compile(r"[sS]eed|SEED|rng|RNG|Random|PCG64")
_MOST_CALLERS = 3
_getpid = os.getpid

may_be_a_seed = False
# Whether a module that the trainer has is being imported. Under fork that code runs once, and not in each worker.
is_trainers_import: Callable[[], bool] = lambda: True  # noqa: E731


def getpid() -> int:
    global may_be_a_seed
    if not (may_be_a_seed or is_trainers_import()):
        may_be_a_seed = _is_for_a_seed(sys._getframe(1))
    return _getpid()


def watch() -> None:
    functools.update_wrapper(getpid, _getpid)
    os.getpid = sys.modules[os.name].getpid = getpid  # type: ignore[attr-defined]


def _is_for_a_seed(frame: FrameType | None) -> bool:
    while frame and frame.f_globals.get("__name__") == "multiprocessing.process":
        frame = frame.f_back
    for depth in range(_MOST_CALLERS):
        if frame is None or packages.is_known(home := str(frame.f_globals.get("__name__"))):
            return False
        # What an import has made of the id is replaced by the trainer's state.
        if packages.is_process_bound(home) or frame.f_code.co_name == "<module>":
            return False
        if _mentions_seeds(frame.f_code) or (depth == 0 and _computes_with_result(frame.f_code, frame.f_lasti)):
            return True
        frame = frame.f_back
    return False


@functools.lru_cache(maxsize=256)
def _mentions_seeds(code: CodeType) -> bool:
    return any(map(_SEEDING.search, (code.co_name, *code.co_names, *code.co_varnames)))


@functools.lru_cache(maxsize=256)
def _computes_with_result(code: CodeType, offset: int) -> bool:
    """Whether the call at this offset is an operand of arithmetic, as in `os.getpid() % 1000`."""
    after = (each for each in dis.get_instructions(code) if each.offset > offset)
    step = next((each for each in after if not each.opname.startswith(("LOAD_", "CALL", "CACHE"))), None)
    if step is None or step.opname.endswith(("SUBSCR", "SLICE")) or step.argrepr == "[]":
        return False
    return step.opname.startswith(("BINARY_", "INPLACE_"))
