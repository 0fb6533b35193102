"""Reduces NumPy arrays to views of snapshots, of files or of memory that is meant to be shared."""

import gc
import mmap
import os
import pickle
import sys
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from spawnloader import _native
from spawnloader._carry import paths
from spawnloader._carry.views import Coverage
from spawnloader._pickling import Call, with_attributes

# A copy-on-write map may hold changes that its file does not. Up to this size it is copied, to be sure.
_LARGEST_COPIED_MAP = 256 << 20


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Arrays:
    """For one pickle."""

    def __init__(self) -> None:
        self._coverage = Coverage()

    def reduce(self, array: Any) -> Any:
        if array.dtype.hasobject or array.size == 0 or array.itemsize == 0:
            return array.__reduce__()
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        owner = root.base.obj if isinstance(root.base, memoryview) else root.base
        if shared := _shared_bytes(root, owner):
            source, start = shared
        elif root.flags.forc and not root.dtype.hasobject and (root is array or self._worth_sending(root, array)):
            source, start = pickle.PickleBuffer(np.asarray(root).ravel("K").view("u1").data), _address(root)
        else:
            return self.reduce(array.copy("K"))
        where = (_address(array) - start, array.shape, array.strides)
        attributes = {name: value for name, value in getattr(array, "__dict__", {}).items() if name != "_mmap"}
        return with_attributes(_view, (type(array), source, array.dtype, where, array.flags.writeable), attributes)

    def _worth_sending(self, root: Any, view: Any) -> bool:
        return self._coverage.is_worth_sending(id(root), root, root.nbytes, view.nbytes)


def _shared_bytes(root: Any, owner: Any) -> tuple[Any, int] | None:
    """An object that travels without a copy and holds the array, with the address of its first byte."""
    if hasattr(owner, "_wrapper"):  # multiprocessing's Array
        return owner, _native.address_of(owner)
    if (torch := sys.modules.get("torch")) and isinstance(owner, torch.Tensor) and owner.is_shared():
        return owner.untyped_storage(), owner.untyped_storage().data_ptr()
    if not isinstance(owner, mmap.mmap):
        return None
    if isinstance(root, np.memmap) and root.filename is not None:
        if root.mode == "c" and root.nbytes <= _LARGEST_COPIED_MAP:
            return None
        path = paths.of_mapping(owner) or os.fspath(root.filename)
        if not os.path.exists(path):
            return None
        mode = "r+" if root.mode == "w+" else root.mode
        return Call(np.memmap, path, "u1", mode, root.offset, (root.nbytes,)), _address(root)
    for referrer in gc.get_referrers(owner):
        for candidate in gc.get_referrers(referrer) if isinstance(referrer, dict) else [referrer]:
            if isinstance(candidate, SharedMemory):
                return candidate, _native.address_of(owner)
    return (owner, _native.address_of(owner)) if paths.of_mapping(owner) else None


def _view(kind: Any, source: Any, dtype: Any, where: tuple[Any, ...], writeable: bool) -> Any:
    keep = None
    if isinstance(source, SharedMemory):
        source, keep = source.buf, source
    elif (torch := sys.modules.get("torch")) and isinstance(source, torch.UntypedStorage):
        from spawnloader import _torch

        source = _torch.storage_bytes(source).numpy()
    offset, shape, strides = where
    if keep is not None:
        source = np.frombuffer(source, "u1").view(_Keeper)
        source.keep = keep  # SharedMemory unmaps itself when it is collected.
    array = np.ndarray.__new__(kind, shape, dtype, source, offset, strides)
    if kind is np.memmap:
        array._mmap = getattr(source, "_mmap", None)
    if not writeable:
        array.flags.writeable = False
    return array


class _Keeper(np.ndarray):
    keep: object
