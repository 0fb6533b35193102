"""Encodes and decodes a task (one batch's indices) for a Python worker."""

import pickle
from typing import Any

from spawnloader import _native

# A task is indices as `_native.encode_indices` gives them, or one of these letters and then:
_PICKLED = b"P"  # the pickle of any other index
_SEEDED = b"S"  # eight bytes of seed, and a task
_OFFERED = b"C"  # the pickle of the ipc_names of device blocks, and of a task


def pickled(index: bytes) -> bytes:
    return _PICKLED + index


def seeded(task: bytes, seed: int) -> bytes:
    return _SEEDED + seed.to_bytes(8, "little") + task


def offered(task: bytes, ipc_names: dict[int, str]) -> bytes:
    return _OFFERED + pickle.dumps((ipc_names, task))


def read(task: bytes) -> tuple[Any, int | None, dict[int, str]]:
    """The index, the seed and the ipc_names."""
    seed, ipc_names = None, {}
    if task.startswith(_OFFERED):
        ipc_names, task = pickle.loads(task[1:])
    if task.startswith(_SEEDED):
        seed, task = int.from_bytes(task[1:9], "little"), task[9:]
    return pickle.loads(task[1:]) if task.startswith(_PICKLED) else _native.decode_indices(task), seed, ipc_names
