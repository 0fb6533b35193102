"""Reduces an HDF5 file, group or dataset to a way of opening it again."""

import sys
from typing import Any

import h5py

from spawnloader._core.errors import TransferError
from spawnloader._transfer import registry
from spawnloader._transfer.reducers import file_paths


def _reduce(node: Any) -> Any:
    if not node.id.valid:
        return type(None), ()
    file = node.file
    if file.driver not in ("sec2", "windows", "stdio", "core") or node.name is None:
        raise TransferError("it is not in an ordinary HDF5 file on disk")
    is_writable = file.mode != "r"
    if is_writable and file.driver == "core":
        raise TransferError("its HDF5 file is being written in memory")
    if is_writable:
        file.flush()
    _, slots, size, preemption = file.id.get_access_plist().get_cache()
    options = {"swmr": bool(file.swmr_mode), "rdcc_nslots": slots, "rdcc_nbytes": size, "rdcc_w0": preemption}
    if is_writable:
        options["locking"] = False  # The trainer holds the lock.
    return _open, (_path_of(file), None if isinstance(node, h5py.File) else node.name, options)


def _path_of(file: Any) -> str:
    # On Windows the descriptor may belong to another C runtime.
    if (
        sys.platform != "win32"
        and file.driver == "sec2"
        and (path := file_paths.of_descriptor(file.id.get_vfd_handle()))
    ):
        return path
    return file_paths.of_name(file.filename, is_kept_open=file.driver != "core")


def _open(path: str, name: str | None, options: dict[str, Any]) -> Any:
    file = h5py.File(path, "r", **options)
    return file if name is None else file[name]


registry.register(h5py.HLObject, _reduce, "reopened", "for reading only")
