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
from spawnloader._transfer import registry
from spawnloader._transfer.reducers import file_paths

_DECOMPRESSORS = {"gzip": "fileobj", "bz2": "_fp", "lzma": "_fp"}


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
        raise TransferError("it is open for writing, and workers would overwrite each other")
    if (path := file_paths.of_descriptor(file.fileno())) is None:
        raise TransferError("it is a pipe, a device or a deleted file, which cannot be opened again")
    return _open_raw, (path, file.mode, file.name, file.tell())


def _require_reopenable(file: Any) -> None:
    """If the file underneath stays in the trainer, so must the buffers in front of it."""
    while (inner := getattr(file, "buffer", None) or getattr(file, "raw", None)) is not None:
        file = inner
    if isinstance(file, io.FileIO):
        _reduce_raw(file)
    elif isinstance(file, io.RawIOBase):
        file.__reduce_ex__(5)


def _open_raw(path: str, mode: str, name: Any, position: int) -> io.FileIO:
    file = io.FileIO(path, mode)
    file.name = name if isinstance(name, str | bytes) else path
    file.seek(position)
    return file


def _reduce_buffered(file: Any) -> Any:
    if file.closed:
        return _closed_file, ()
    _require_reopenable(file)
    if file.writable():
        file.flush()
    return _at, (type(file), (file.raw,), file.tell() if file.seekable() else None)


def _reduce_text(file: io.TextIOWrapper) -> Any:
    if reduced := _standard_stream(file):
        return reduced
    if file.closed:
        return _closed_file, ()
    _require_reopenable(file)
    try:
        position = file.tell() if file.seekable() else None
    except OSError:
        raise TransferError("a for loop or next() has read from it, so its position is unknown") from None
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
    _require_reopenable(getattr(file, _DECOMPRESSORS[module]))
    return _at, (_decompress, (module, getattr(file, _DECOMPRESSORS[module])), file.tell())


def _decompress(module: str, file: Any) -> Any:
    file.seek(0)
    return __import__(module).open(file)


def _reduce_mapping(mapping: mmap.mmap) -> Any:
    if mapping.closed:
        return _closed_file, ()
    # Only its repr tells how it was opened.
    details = dict(re.findall(r"(\w+)=(\w+)", repr(mapping)))
    if (path := file_paths.of_mapping(mapping)) is None:
        raise TransferError("it maps no file")
    access = getattr(mmap, details["access"])
    if access == mmap.ACCESS_COPY:
        return _at, (_copy_of_map, (mapping[:],), mapping.tell())  # It may hold changes that its file does not.
    if access == mmap.ACCESS_DEFAULT:
        with memoryview(mapping) as view:
            access = mmap.ACCESS_READ if view.readonly else mmap.ACCESS_WRITE
    return _at, (_map, (path, len(mapping), access, int(details["offset"])), mapping.tell())


def _copy_of_map(data: bytes) -> mmap.mmap:
    mapping = mmap.mmap(-1, len(data))
    mapping.write(data)
    return mapping


def _map(path: str, length: int, access: int, offset: int) -> mmap.mmap:
    with open(path, "r+b" if access == mmap.ACCESS_WRITE else "rb") as file:
        return mmap.mmap(file.fileno(), length, access=access, offset=offset)


registry.register(io.FileIO, _reduce_raw, "reopened")
for _kind in (io.BufferedReader, io.BufferedWriter, io.BufferedRandom):
    registry.register(_kind, _reduce_buffered, "reopened")
registry.register(io.TextIOWrapper, _reduce_text, "reopened")
registry.register(mmap.mmap, _reduce_mapping, "reopened")
for _name in ("gzip.GzipFile", "bz2.BZ2File", "lzma.LZMAFile"):
    registry.register(_name, _reduce_decompressor, "reopened")
