"""Chooses how device memory crosses processes, by sending bytes to another process and back."""

import functools
import os
import random
import subprocess
import sys

from spawnloader import _native
from spawnloader._compat import pyinstaller
from spawnloader._core.extension import PACKAGE
from spawnloader._cuda import gpu, probe

# Best first, in the order of cuda_ipc::Route.
ROUTES = ("vmm", "legacy", "staging")
VARIABLE = "SPAWNLOADER_CUDA_ROUTE"
ALIGNMENT = 256
_PROBE_SECONDS = 60
# The working directory is taken off the path, because a file there may have the name of a standard module.
_PROBE_CODE = (
    "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv[1]]; "
    "from spawnloader._cuda import probe; probe.answer(*sys.argv[2:])"
)
_problems: dict[tuple[int, str], str] = {}


@functools.cache
def device(ordinal: int) -> _native.Device:
    """Creates the context, unless torch has."""
    return _native.Device(ordinal)


def choose(ordinal: int) -> str:
    forced = os.environ.get(VARIABLE, "")
    if forced and forced not in ROUTES:
        raise ValueError(f"{VARIABLE} must be one of {', '.join(ROUTES)}, but is {forced!r}")
    # Staging shares no device memory, so there is nothing to try.
    for route in [forced] if forced else ROUTES:
        if route == "staging" or not (problem := problem_with(ordinal, route)):
            return route
    raise RuntimeError(f"{VARIABLE}={forced} does not work on this machine: {problem}")


def room_for(size: int) -> int:
    """What a tensor takes up in a block."""
    return size + -size % ALIGNMENT


def new_block(ordinal: int, route: str, size: int) -> _native.DeviceBlock:
    return _native.DeviceBlock(device(ordinal), ROUTES.index(route), size)


def new_block_from_cache(ordinal: int, route: str, size: int) -> _native.DeviceBlock:
    """Like `new_block`, but if memory is short it takes what torch has only cached, which waits for the device."""
    try:
        return new_block(ordinal, route, size)
    except _native.CudaOutOfMemory:
        gpu.release_cache(ordinal)
        return new_block(ordinal, route, size)


def problem_with(ordinal: int, route: str) -> str:
    """Why the route fails, or "" if it works. It asks a new process, so that no host gets a CUDA context."""
    device(ordinal)  # With no driver or device no route works, and the error should say that.
    if (ordinal, route) not in _problems:
        try:
            _problems[ordinal, route] = _round_trip(ordinal, route)
        except (_native.CudaOutOfMemory, MemoryError) as error:
            return str(error)  # This is not kept, because there may be memory the next time.
        except (_native.CudaError, OSError, subprocess.TimeoutExpired) as error:
            _problems[ordinal, route] = str(error)
    return _problems[ordinal, route]


def _round_trip(ordinal: int, route: str) -> str:
    there = random.Random(ordinal).randbytes(probe.SIZE)
    block = new_block_from_cache(ordinal, route, probe.SIZE)
    probe.write(device(ordinal), block, there)
    # A frozen program has no interpreter but itself, and would take -c as an argument for its script.
    start = [pyinstaller.PROBE_FLAG] if pyinstaller.can_host else ["-c", _PROBE_CODE, str(PACKAGE.parent)]
    command = [sys.executable, *start, str(ordinal), block.ipc_name]
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    done = subprocess.run(command, input=b"", capture_output=True, timeout=_PROBE_SECONDS, creationflags=flags)
    if done.returncode:
        problem = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        if done.returncode == probe.EXIT_OUT_OF_MEMORY:
            raise _native.CudaOutOfMemory(problem)
        return problem
    is_right = probe.read(device(ordinal), block) == there[::-1]
    return "" if is_right else "the bytes that came back were not those that were sent"
