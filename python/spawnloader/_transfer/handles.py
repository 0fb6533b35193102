"""Reduces open files to a way of opening them again, so that each worker has its own position."""

import gc
import io
import mmap
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from spawnloader._core.errors import TransferError
from spawnloader._transfer import databases, paths

_DECOMPRESSORS = {"gzip": "fileobj", "bz2": "_fp", "lzma": "_fp"}


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    if kind in _FILES:
        return _FILES[kind]
    if lmdb := sys.modules.get("lmdb"):
        if kind is lmdb.Environment:
            return databases.reduce_lmdb
        if kind is lmdb.Transaction:
            return databases.reduce_lmdb_transaction
    for base in kind.__mro__:
        if reducer := _BY_NAME.get((str(base.__module__).partition(".")[0], base.__name__)):
            return reducer
        if {"__reduce__", "__reduce_ex__"} & vars(base).keys():
            break  # A subclass that knows how to pickle itself keeps its way.
    return None


def _standard_stream(file: Any) -> Any:
    for name in ("stdin", "stdout", "stderr"):
        if file is getattr(sys, f"__{name}__") or file is getattr(sys, name):
            return getattr, (sys, name)
    return None


def _closed_file() -> Any:
    with open(os.devnull, "rb") as file:
        return file


def _reduce_raw(file: io.FileIO) -> Any:
    if file.closed:
        return _closed_file, ()
    if file.name == os.devnull:
        return io.FileIO, (os.devnull, file.mode)
    if file.writable() and "a" not in file.mode:
        raise TransferError(
            "it is open for writing, and workers would overwrite each other: open it with mode 'a' or 'r'"
        )
    if (path := paths.of_descriptor(file.fileno())) is None:
        raise TransferError("it is a pipe, a device or a deleted file, which cannot be opened again")
    return _open_raw, (path, file.mode, file.name, file.tell())


def _open_raw(path: str, mode: str, name: Any, position: int) -> io.FileIO:
    file = io.FileIO(path, mode)
    file.name = name if isinstance(name, str | bytes) else path
    file.seek(position)
    return file


def _reduce_buffered(file: Any) -> Any:
    if file.closed:
        return _closed_file, ()
    if file.writable():
        file.flush()
    return _at, (type(file), (file.raw,), file.tell() if file.seekable() else None)


def _reduce_text(file: io.TextIOWrapper) -> Any:
    if reduced := _standard_stream(file):
        return reduced
    if file.closed:
        return _closed_file, ()
    try:
        position = file.tell() if file.seekable() else None
    except OSError:
        raise TransferError(
            "a for loop or next() has read from it, so its position is unknown: use readline()"
        ) from None
    arguments = (file.buffer, file.encoding, file.errors, _newline_of(file), file.line_buffering, file.write_through)
    return _at, (io.TextIOWrapper, arguments, position), vars(file) or None


def _newline_of(file: io.TextIOWrapper) -> str | None:
    """No attribute gives the `newline` argument, but the object holds it, and holds a translator or not."""
    parts = gc.get_referents(file)
    if explicit := [part for part in parts if type(part) is str and part in ("\n", "\r", "\r\n")]:
        return explicit[0]
    for part in parts:
        if isinstance(part, io.IncrementalNewlineDecoder):
            state = part.getstate()
            part.reset()
            try:
                return None if part.decode("\r\n".encode(file.encoding), final=True) == "\n" else ""
            finally:
                part.setstate(state)
    return "" if "" in [part for part in parts if type(part) is str] else None


def _at(make: Callable[..., Any], arguments: tuple[Any, ...], position: int | None) -> Any:
    file = make(*arguments)
    if position is not None:
        file.seek(position)
    return file


def _reduce_decompressor(file: Any) -> Any:
    if file.closed:
        return _closed_file, ()
    if not file.readable():
        raise TransferError("it is a compressed file that is open for writing")
    module = next(base.__module__ for base in type(file).__mro__ if base.__module__ in _DECOMPRESSORS)
    return _at, (_decompress, (module, getattr(file, _DECOMPRESSORS[module])), file.tell())


def _decompress(module: str, file: Any) -> Any:
    file.seek(0)
    return __import__(module).open(file)


def _reduce_mapping(mapping: mmap.mmap) -> Any:
    if mapping.closed:
        return _closed_file, ()
    # Only its repr tells how it was opened.
    details = dict(re.findall(r"(\w+)=(\w+)", repr(mapping)))
    if (path := paths.of_mapping(mapping)) is None:
        raise TransferError("it maps no file: use multiprocessing.Array, or a tensor after share_memory_()")
    access = getattr(mmap, details["access"])
    if access == mmap.ACCESS_DEFAULT:
        with memoryview(mapping) as view:
            access = mmap.ACCESS_READ if view.readonly else mmap.ACCESS_WRITE
    return _at, (_map, (path, len(mapping), access, int(details["offset"])), mapping.tell())


def _map(path: str, length: int, access: int, offset: int) -> mmap.mmap:
    with open(path, "r+b" if access == mmap.ACCESS_WRITE else "rb") as file:
        return mmap.mmap(file.fileno(), length, access=access, offset=offset)


_FILES: dict[type, Callable[[Any], Any]] = {
    io.FileIO: _reduce_raw,
    io.BufferedReader: _reduce_buffered,
    io.BufferedWriter: _reduce_buffered,
    io.BufferedRandom: _reduce_buffered,
    io.TextIOWrapper: _reduce_text,
    mmap.mmap: _reduce_mapping,
}
# By package and class name, so that none of these has to be imported.
_BY_NAME: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("gzip", "GzipFile"): _reduce_decompressor,
    ("bz2", "BZ2File"): _reduce_decompressor,
    ("lzma", "LZMAFile"): _reduce_decompressor,
    ("sqlite3", "Connection"): databases.reduce_sqlite,
    ("sqlite3", "Cursor"): databases.reduce_cursor,
    ("h5py", "HLObject"): databases.reduce_hdf5,
}
