"""`torch.load`, for a file of plain CPU tensors in lists, tuples and dicts. It runs no code that a file names."""

import collections
import os
import pickle
from typing import Any

import numpy as np

from spawnloader._tensors import values
from spawnloader._tensors.tensor import Tensor, allocate, wrap
from spawnloader._tensors.values import DTYPES, require

_STORAGES = {f"{each._legacy_name}Storage": dtype for dtype, each in DTYPES.items()}


class _Storage:
    def __init__(self, array: Any) -> None:
        self.whole = wrap(array)


def _rebuild(storage: _Storage, offset: int, shape: Any, steps: Any, requires_grad: bool, hooks: Any) -> Tensor:
    require(requires_grad is False and not hooks and min(offset, *shape, *steps, 0) >= 0)
    array = storage.whole._array
    steps = tuple(each * array.itemsize for each in steps)
    if 0 in shape:
        return wrap(allocate(shape, array.dtype, steps))
    return wrap(np.ndarray(shape, array.dtype, array, offset * array.itemsize, steps), storage.whole)


class _Reader(pickle.Unpickler):
    def __init__(self, archive: Any, folder: str) -> None:
        file = archive.open(f"{folder}/data.pkl")
        require(file.peek(2)[:2] == b"\x80\x02")  # `weights_only` refuses later protocols.
        super().__init__(file)
        self._archive, self._folder = archive, folder
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        known = {
            ("collections", "OrderedDict"): collections.OrderedDict,
            ("torch._utils", "_rebuild_tensor_v2"): _rebuild,
        }
        return _STORAGES[name] if module == "torch" else known[module, name]

    def persistent_load(self, saved: Any) -> _Storage:
        label, dtype, key, location, count = saved
        require(label == "storage" and location == "cpu")
        if key not in self.storages:
            array = np.frombuffer(self._archive.read(f"{self._folder}/data/{key}"), dtype).copy()
            require(array.size == count)
            self.storages[key] = _Storage(array)
        require(self.storages[key].whole._array.dtype == dtype)
        return self.storages[key]


def _is_plain(value: Any) -> bool:
    if type(value) in (dict, collections.OrderedDict):
        return all(map(_is_plain, [*value, *value.values(), *getattr(value, "__dict__", {}).values()]))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (Tensor, bool, int, float, str)


def load(f: Any, map_location: Any = None, *, weights_only: Any = None) -> Any:
    import zipfile

    values.check_options(map_location)
    require(isinstance(f, str | os.PathLike) and (weights_only is None or type(weights_only) is bool))
    with open(f, "rb") as file:
        require(file.read(4) == b"PK\x03\x04")
        archive = zipfile.ZipFile(file)
        names = archive.namelist()
        folder = names[0].partition("/")[0]
        require(f"{folder}/constants.pkl" not in names)  # TorchScript
        require(f"{folder}/byteorder" not in names or archive.read(f"{folder}/byteorder") == b"little")
        result = _Reader(archive, folder).load()
    require(_is_plain(result))
    return result
