"""`python -m spawnloader run`: a script under `install()`, with no edit."""

import contextlib
import os
import runpy
import signal
import subprocess
import sys
import threading

import spawnloader
from spawnloader._core import process_start
from spawnloader._core.extension import PACKAGE
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.options import NO_NATIVE

_STARTUP = str(PACKAGE / "_cli" / "startup")
_LAUNCHER = "SPAWNLOADER_LAUNCHER"


def run(arguments: list[str]) -> int:
    """Takes what `python` takes. A new interpreter runs it, because only then can its hash seed be chosen."""
    if arguments[0] == "--no-native":
        os.environ[NO_NATIVE], arguments = "1", arguments[1:]
    if sys.flags.ignore_environment or sys.flags.no_site:
        return _run_here(arguments)
    environment = {**os.environ, "PYTHONHASHSEED": process_start.hash_seed}
    # Python imports `sitecustomize` from there, in the script's process and in every Python that it starts.
    others = [entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != _STARTUP]
    environment["PYTHONPATH"] = os.pathsep.join([_STARTUP, *others])
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    command = [sys.executable, *flags, *arguments]
    if sys.platform != "win32":
        os.execve(sys.executable, command, environment)
    environment[_LAUNCHER] = str(os.getpid())
    signal.signal(signal.SIGINT, lambda *_: None)  # The console gives Ctrl+C to the script too.
    code = subprocess.call(command, env=environment)
    return code - 2**32 if code >= 2**31 else code


def start() -> None:
    """Runs before the script does."""
    spawnloader.install()
    if sys.platform == "win32":
        when_imported("multiprocessing", _let_fork_mean_spawn)
        if launcher := os.environ.pop(_LAUNCHER, None):
            _end_with(int(launcher))


def _let_fork_mean_spawn() -> None:
    contexts = sys.modules["multiprocessing.context"]._concrete_contexts
    for name in ("fork", "forkserver"):
        contexts.setdefault(name, contexts["spawn"])


if sys.platform == "win32":

    def _end_with(launcher: int) -> None:
        """Windows has no exec, and whoever kills the launcher means to kill the script."""
        import _winapi

        def watch(handle: int) -> None:
            _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
            _winapi.TerminateProcess(_winapi.GetCurrentProcess(), 1)

        with contextlib.suppress(OSError):
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, launcher)
            threading.Thread(target=watch, args=(handle,), name="spawnloader-launcher", daemon=True).start()


def _run_here(arguments: list[str]) -> int:
    start()
    first, *rest = arguments
    if first == "-m":
        sys.argv = rest
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *rest[1:]]
        module = sys.modules["__main__"] = type(sys)("__main__")
        exec(compile(rest[0], "<string>", "exec"), vars(module))
    else:
        sys.argv = arguments
        if not sys.flags.isolated:
            sys.path[0] = os.path.dirname(os.path.abspath(first))
        runpy.run_path(first, run_name="__main__")
    return 0
