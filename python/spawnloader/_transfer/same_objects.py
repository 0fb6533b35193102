"""Keeps `x is np.nan` and `mode is "train"` true in a worker. pickle would make a copy of a float or a string."""

import pickle
import struct
import sys
from collections.abc import Iterable
from typing import Any

from spawnloader._core.pickling import Call
from spawnloader._transfer.code import deferred


class SameObjects:
    def __init__(self, strings: Iterable[str] = ()) -> None:
        """`strings` are the literals that the user's code compares by identity."""
        # pandas marks a missing object with np.nan.
        nans = {name: sys.modules[name].nan for name in ("numpy", "math") if hasattr(sys.modules.get(name), "nan")}
        self._pickled_nans = [pickle.BINFLOAT + struct.pack(">d", value) for value in nans.values()]
        pairs = [(value, Call(deferred.attribute, module, "nan")) for module, value in nans.items()]
        pairs += [(sys.intern(text), Call(_interned, text.encode())) for text in strings if text.isascii()]
        self.values: list[Any] = [value for value, _ in pairs]
        self.references = {id(value): call for value, call in pairs}  # What to pickle in place of each.

    def is_nan_in(self, pickled: bytes) -> bool:
        return any(each in pickled for each in self._pickled_nans)


def _interned(text: bytes) -> str:
    return sys.intern(text.decode())
