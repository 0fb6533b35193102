"""Records the hash seed and the DLL directories, which cannot be found out later, when a loader needs them."""

import functools
import os
import sys
from typing import Any

# The PYTHONHASHSEED to give child interpreters. It is read at import, because setting the variable later does not
# change this process's hashes.
hash_seed = os.environ.get("PYTHONHASHSEED", "")
if not hash_seed.isdigit():
    hash_seed = str(1 + int.from_bytes(os.urandom(4), "little") % (2**32 - 1))
dll_directories: list[str] = []
HASH_SECRET_VARIABLE = "SPAWNLOADER_HASH_SECRET"


@functools.cache
def hash_secret() -> str:
    """The key of this process's string hashes, for spawnloader-host. It is empty if Python does not export it."""
    import ctypes

    try:
        return bytes((ctypes.c_ubyte * 24).in_dll(ctypes.pythonapi, "_Py_HashSecret")).hex()
    except ValueError:
        return ""


def watch_dll_directories() -> None:
    """Windows has no way to list the directories that have been added, so each call is recorded."""
    if sys.platform == "win32":
        add = os.add_dll_directory

        @functools.wraps(add)
        def add_and_note(path: str) -> Any:
            cookie = add(path)
            dll_directories.append(os.fspath(path))
            return cookie

        os.add_dll_directory = add_and_note
