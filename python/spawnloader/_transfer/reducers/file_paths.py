"""Finds the file behind a descriptor, a memory map or a name. A name may be relative, or gone."""

import contextlib
import mmap
import os
import stat
import sys
from collections.abc import Iterator
from typing import Any

from spawnloader import _native
from spawnloader._core.errors import TransferError

if sys.platform == "win32":
    import msvcrt

    def _descriptor_path(descriptor: int) -> str:
        return _native.file_of_handle(msvcrt.get_osfhandle(descriptor))

    def _mapped_path(address: int) -> str:
        return _native.file_mapped_at(address)

    def open_files() -> set[str]:
        return {path.removeprefix("\\\\?\\") if path[5:6] == ":" else path for path in _native.open_files()}

    def _is_open(path: str) -> bool:
        return _native.is_file_open(path, for_writing=False)

    def is_open_for_writing(path: str) -> bool:
        return _native.is_file_open(path, for_writing=True)

else:

    def _descriptor_path(descriptor: int) -> str:
        return os.readlink(f"/proc/self/fd/{descriptor}")

    def _mapped_path(address: int) -> str:
        with open("/proc/self/maps", "rb") as maps:
            for line in maps:
                span, *_, path = line.rstrip(b"\n").split(maxsplit=5)
                start, end = (int(bound, 16) for bound in span.split(b"-"))
                if start <= address < end:
                    return os.fsdecode(path)
        return ""

    def _descriptors() -> Iterator[tuple[str, str]]:
        """The link under /proc of each open descriptor, and its file."""
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                yield f"/proc/self/fd/{name}", _descriptor_path(int(name))

    def open_files() -> set[str]:
        return {path for _, path in _descriptors() if os.path.isfile(path)}

    def _is_open(path: str) -> bool:
        return os.path.realpath(path) in open_files()

    def is_open_for_writing(path: str) -> bool:
        real = os.path.realpath(path)
        return any(file == real and os.lstat(link).st_mode & stat.S_IWUSR for link, file in _descriptors())


def of_name(name: Any, is_kept_open: bool = True) -> str:
    """The full path of a file that a library has opened. Raises if the name may mean another file by now."""
    path = os.path.abspath(os.fsdecode(name))
    if not os.path.isfile(path):
        raise TransferError(f"{os.fsdecode(name)} is not a file on disk")
    if is_kept_open and not os.path.isabs(name) and not _is_open(path):
        raise TransferError(f"it was opened as {os.fsdecode(name)}, which is another file in this working directory")
    return path


def of_descriptor(descriptor: int) -> str | None:
    path = _descriptor_path(descriptor)
    return path if os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(descriptor)) else None


def of_mapping(mapping: mmap.mmap) -> str | None:
    path = _mapped_path(_native.address_of(mapping))
    return path if os.path.isabs(path) and os.path.isfile(path) else None
