"""Chooses how device memory crosses processes, by sending bytes to another process and back. It imports no torch."""

import ctypes
import functools
import os
import random
import subprocess
import sys

from spawnloader import _native
from spawnloader._core.extension import PACKAGE

# Best first, in the order of cuda_ipc::Route.
ROUTES = ("vmm", "legacy", "staging")
VARIABLE = "SPAWNLOADER_CUDA_ROUTE"
_ALIGNMENT = 256
_PROBE_BYTES = 1 << 16
_PROBE_SECONDS = 60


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
    return size + -size % _ALIGNMENT


def new_block(ordinal: int, route: str, size: int) -> _native.DeviceBlock:
    return _native.DeviceBlock(device(ordinal), ROUTES.index(route), size)


@functools.cache
def problem_with(ordinal: int, route: str) -> str:
    """Why the route fails, or "" if it works. It asks a new process, so that no host gets a CUDA context."""
    device(ordinal)  # With no driver or device no route works, and the error should say that.
    there = random.Random(ordinal).randbytes(_PROBE_BYTES)
    try:
        block = new_block(ordinal, route, _PROBE_BYTES)
        _write(ordinal, block, there)
        code = "import sys; sys.path.append(sys.argv[1]); from spawnloader._cuda import routes; routes.answer_probe()"
        command = [sys.executable, "-c", code, str(PACKAGE.parent), str(ordinal), block.ipc_name]
        flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        done = subprocess.run(command, input=b"", capture_output=True, timeout=_PROBE_SECONDS, creationflags=flags)
        if done.returncode:
            return done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        return "" if _read(ordinal, block) == there[::-1] else "the bytes that came back were not those that were sent"
    except (_native.CudaError, OSError, subprocess.TimeoutExpired) as error:
        return str(error)


def answer_probe() -> None:
    ordinal = int(sys.argv[2])
    block = _native.DeviceBlock.open(device(ordinal), sys.argv[3])
    _write(ordinal, block, _read(ordinal, block)[::-1])


def _write(ordinal: int, block: _native.DeviceBlock, data: bytes) -> None:
    device(ordinal).copy(block.address, _native.address_of(data), len(data), 0)
    device(ordinal).synchronize(0)


def _read(ordinal: int, block: _native.DeviceBlock) -> bytes:
    data = ctypes.create_string_buffer(_PROBE_BYTES)
    device(ordinal).copy(ctypes.addressof(data), block.address, _PROBE_BYTES, 0)
    device(ordinal).synchronize(0)
    return data.raw
