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
    import _winapi
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.argtypes = (
        wintypes.LPCWSTR,
        wintypes.DWORD,
        wintypes.DWORD,
        wintypes.LPVOID,
        wintypes.DWORD,
        wintypes.DWORD,
        wintypes.HANDLE,
    )
    _kernel.CreateFileW.restype = ctypes.c_ssize_t
    _kernel.GetFinalPathNameByHandleW.argtypes = (wintypes.HANDLE, wintypes.LPWSTR, wintypes.DWORD, wintypes.DWORD)
    _kernel.K32GetMappedFileNameW.argtypes = (wintypes.HANDLE, wintypes.LPVOID, wintypes.LPWSTR, wintypes.DWORD)
    _LONGEST = 32768

    _VOLUME_NAME_NT, _FILE_TYPE_DISK, _FILE_SHARE_READ, _SHARING_VIOLATION = 2, 1, 1, 32

    def _handle_path(handle: int) -> str:
        path = ctypes.create_unicode_buffer(_LONGEST)
        if _kernel.GetFinalPathNameByHandleW(handle, path, _LONGEST, 0):
            return path.value
        # RAM disks and WinFsp mounts are unknown to the mount manager, which that call asks for the drive letter.
        return (
            _with_drive(path.value)
            if _kernel.GetFinalPathNameByHandleW(handle, path, _LONGEST, _VOLUME_NAME_NT)
            else ""
        )

    def _descriptor_path(descriptor: int) -> str:
        return _handle_path(msvcrt.get_osfhandle(descriptor))

    def _mapped_path(address: int) -> str:
        path = ctypes.create_unicode_buffer(_LONGEST)
        _kernel.K32GetMappedFileNameW(-1, address, path, _LONGEST)
        return _with_drive(path.value)

    def _with_drive(path: str) -> str:
        """From a path in the kernel's namespace, which does not know drive letters."""
        if path.startswith("\\??\\"):
            return "\\\\?" + path[3:]
        for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ" if path else "":
            device = ctypes.create_unicode_buffer(1024)
            if _kernel.QueryDosDeviceW(f"{letter}:", device, 1024) and path.startswith(device.value + "\\"):
                return f"{letter}:{path[len(device.value) :]}"
        return path and "\\\\?\\GLOBALROOT" + path

    def open_files() -> set[str]:
        # Handles are small multiples of four, and the lowest free one is used first.
        count = wintypes.DWORD()
        _kernel.GetProcessHandleCount(wintypes.HANDLE(-1), ctypes.byref(count))
        handles = range(4, 8 * count.value + 8192, 4)
        paths = (
            _handle_path(each) for each in handles if _kernel.GetFileType(wintypes.HANDLE(each)) == _FILE_TYPE_DISK
        )
        return {path.removeprefix("\\\\?\\") if path[5:6] == ":" else path for path in paths if path}

    def _conflicts(path: str, sharing: int) -> bool:
        handle = _kernel.CreateFileW(path, _winapi.GENERIC_READ, sharing, None, _winapi.OPEN_EXISTING, 0, None)
        if handle == -1:
            return ctypes.get_last_error() == _SHARING_VIOLATION
        _winapi.CloseHandle(handle)
        return False

    def _is_open(path: str) -> bool:
        return _conflicts(path, 0)

    def is_open_for_writing(path: str) -> bool:
        return _conflicts(path, _FILE_SHARE_READ)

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
