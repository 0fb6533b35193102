"""Finds the file behind a descriptor or a memory map. The name that it was opened by may be relative, or gone."""

import mmap
import os
import sys

from spawnloader import _native

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32")
    _kernel.GetFinalPathNameByHandleW.argtypes = (wintypes.HANDLE, wintypes.LPWSTR, wintypes.DWORD, wintypes.DWORD)
    _kernel.K32GetMappedFileNameW.argtypes = (wintypes.HANDLE, wintypes.LPVOID, wintypes.LPWSTR, wintypes.DWORD)
    _LONGEST = 32768

    def _descriptor_path(descriptor: int) -> str:
        path = ctypes.create_unicode_buffer(_LONGEST)
        _kernel.GetFinalPathNameByHandleW(msvcrt.get_osfhandle(descriptor), path, _LONGEST, 0)
        return path.value

    def _mapped_path(address: int) -> str:
        path = ctypes.create_unicode_buffer(_LONGEST)
        _kernel.K32GetMappedFileNameW(-1, address, path, _LONGEST)
        if path.value.startswith("\\??\\"):
            return "\\\\?" + path.value[3:]
        # That is a path in the kernel's namespace, which does not know drive letters.
        for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ" if path.value else "":
            device = ctypes.create_unicode_buffer(1024)
            if _kernel.QueryDosDeviceW(f"{letter}:", device, 1024) and path.value.startswith(device.value + "\\"):
                return f"{letter}:{path.value[len(device.value) :]}"
        return path.value and "\\\\?\\GLOBALROOT" + path.value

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


def of_descriptor(descriptor: int) -> str | None:
    path = _descriptor_path(descriptor)
    return path if os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(descriptor)) else None


def of_mapping(mapping: mmap.mmap) -> str | None:
    path = _mapped_path(_native.address_of(mapping))
    return path if os.path.isabs(path) and os.path.isfile(path) else None
