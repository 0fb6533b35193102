"""Makes a DLL's name mean the same file in a host as in the trainer.

Windows binds a name to the copy that was loaded first. That is why torch must be imported before PyQt or Paddle, which
bring older copies of its DLLs. A host imports packages in another order, so it first loads the trainer's copies.
"""

import functools
import os
import sys

from spawnloader import _native
from spawnloader._core import process_start
from spawnloader._core.errors import warn_once

# Many packages bring these. They are always bound, since a worker may import such a package that the trainer has not.
_RUNTIMES = ("concrt140", "libiomp5md", "msvcp140", "vcomp140", "vcruntime140")


def capture() -> tuple[str, ...]:
    """The loaded DLLs of which a host might find another copy."""
    if sys.platform != "win32":
        return ()
    else:
        return _ambiguous(tuple(_native.loaded_dlls()), tuple(process_start.dll_directories))


@functools.lru_cache(maxsize=1)
def _ambiguous(loaded: tuple[str, ...], directories: tuple[str, ...]) -> tuple[str, ...]:
    bound: dict[str, str] = {}
    for path in loaded:
        bound.setdefault(os.path.normcase(os.path.basename(path)), path)
    folders = {os.path.normcase(os.path.abspath(each)) for each in (*map(os.path.dirname, loaded), *directories)}
    has_other_copy = {
        name
        for folder in folders
        for name in _dlls_in(folder) & bound.keys()
        if os.path.normcase(os.path.dirname(bound[name])) != folder
    }
    return tuple(path for name, path in bound.items() if name in has_other_copy or _is_runtime(name))


def _is_runtime(name: str) -> bool:
    # delvewheel gives a package's private copy a name of its own, with a dash and a hash.
    return name.startswith(_RUNTIMES) and "-" not in name


@functools.cache
def _dlls_in(folder: str) -> frozenset[str]:
    """System32 counts as empty, because it is large, and is searched after a package's."""
    if folder == os.path.normcase(os.path.join(os.environ.get("SYSTEMROOT", ""), "System32")):
        return frozenset()
    try:
        return frozenset(name for name in map(os.path.normcase, os.listdir(folder)) if name.endswith(".dll"))
    except OSError:
        return frozenset()


def apply(paths: tuple[str, ...]) -> None:
    """Call it in a host before any import for the dataset."""
    if sys.platform == "win32":
        for path in paths:
            try:
                _native.load_dll_first(path)
            except OSError as error:
                warn_once(f"a worker cannot load the trainer's copy of {path} ({error}), and may use another")
