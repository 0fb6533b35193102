"""Reads this process's memory through the kernel, so that a bad address is no crash."""

import sys

WORD = 8


def read_word(address: int) -> int | None:
    import ctypes

    word = ctypes.c_size_t()
    if sys.platform == "win32":
        arguments = (ctypes.c_void_p(-1), ctypes.c_void_p(address), ctypes.byref(word), ctypes.c_size_t(WORD), None)
        return word.value if ctypes.windll.kernel32.ReadProcessMemory(*arguments) else None
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            return word.value if memory.readinto(word) == WORD else None
    except (OSError, OverflowError):
        return None
