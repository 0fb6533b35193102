"""Keeps `x is np.nan` true in a worker. pandas marks missing objects with that float, and pickle would copy it."""

import pickle
import struct
import sys

from spawnloader._core.pickling import Call
from spawnloader._transfer.code import deferred

_MODULES = ("numpy", "math")


def named() -> dict[str, float]:
    """The attribute `nan` of each module that has one."""
    return {name: sys.modules[name].nan for name in _MODULES if hasattr(sys.modules.get(name), "nan")}


def references() -> dict[int, Call]:
    """What to pickle in place of each, by its id."""
    return {id(value): Call(deferred.attribute, module, "nan") for module, value in named().items()}


def may_be_in(pickled: bytes) -> bool:
    return any(pickle.BINFLOAT + struct.pack(">d", value) in pickled for value in named().values())
