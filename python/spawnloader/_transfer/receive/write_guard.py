"""Keeps a statement that a host runs again from changing files or starting processes."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from spawnloader import _native
from spawnloader._compat import import_internals, mp_internals

# The native guard refuses to open, remove or rename a file. These are the effects that it does not see.
_EFFECTS = frozenset(
    [
        *("os.chdir", "os.chmod", "os.chown", "os.kill", "os.link", "os.symlink", "os.utime", "socket.bind"),
        *("os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.startfile", "os.system", "subprocess.Popen"),
        *("_winapi.CreateProcess", "_posixsubprocess.fork_exec", "webbrowser.open", "spawnloader.iterate"),
    ]
)
# The first argument of these is the path that they change.
_PATH_EFFECTS = frozenset(["os.chmod", "os.chown", "os.utime"])
# ctypes.util and platform start these to find a library or to name the system. They only read.
_READING_MODULES = ("ctypes.util", "platform")

_is_on = False


class RefusedEffect(PermissionError):  # noqa: N818
    """It is an OSError, like the native guard's refusal, because libraries can cope with a read-only system."""


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _is_on:
        return
    if event == "ctypes.dlsym":
        _native.guard_writes(True)  # The library may be new.
    elif event in _PATH_EFFECTS and _is_own(arguments[0], folder=arguments[-1]):
        return
    elif event in _EFFECTS and not any(name in _READING_MODULES for name in _calling_modules()):
        raise RefusedEffect(f"a worker does not repeat {event}")


def _is_own(path: Any, folder: int) -> bool:
    is_plain_path = not isinstance(path, int) and folder == -1
    return is_plain_path and _native.was_created_under_guard(os.fsdecode(path))


def _calling_modules() -> Iterator[Any]:
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        yield frame.f_globals.get("__name__")


@functools.cache
def _install() -> None:
    tempfile.gettempdir()  # Its first call tries out each folder by writing there.
    _test_guard()
    sys.addaudithook(_audit)
    mp_internals.before_each_start(lambda: _audit("os.spawn", ()))  # Older Pythons have no audit event for it.


def _test_guard() -> None:
    """Security software can undo a redirection or call past it, so the guard is tried on a scratch file."""
    with tempfile.TemporaryDirectory(prefix="spawnloader-", ignore_cleanup_errors=True) as folder:
        kept, draft = os.path.join(folder, "kept"), os.path.join(folder, "draft")
        open(kept, "x").close()
        attempts: dict[str, Callable[[], None]] = {
            "writing": lambda: open(kept, "w").close(),
            "renaming": lambda: os.replace(draft, kept),
            "removing": lambda: os.remove(kept),
        }
        with _switched(True):
            open(draft, "x").close()
            for name, attempt in attempts.items():
                with contextlib.suppress(PermissionError):
                    attempt()
                    raise OSError(f"the guard against writes cannot be installed: it does not stop {name} a file")
    _native.reset_refused_writes()


@contextlib.contextmanager
def _switched(on: bool) -> Iterator[None]:
    global _is_on
    before, _is_on = _is_on, on
    try:
        _native.guard_writes(on)
        yield
    finally:
        _is_on = before
        _native.guard_writes(before)


@contextlib.contextmanager
def guarding() -> Iterator[None]:
    """An import is exempt, because a package may write its caches. A user's module guards its own statements.

    Entering raises OSError, and leaves the guard off, if the system does not let it work.
    """
    _install()
    with import_internals.around_each_import(lambda _name: _switched(False)), _switched(True):
        yield
