"""Builds the commands and the environment that start a host."""

import functools
import os
import pickle
import sys
from collections.abc import Sequence

from spawnloader import _native
from spawnloader._compat import pyinstaller, stdlib_internals, winapi_internals
from spawnloader._core import process_start
from spawnloader._core.extension import HOST_PROGRAM, PACKAGE
from spawnloader._core.messages import CPP_DATASET, PRELOAD_VARIABLE, PYTHON_DATASET, PreloadRequest

# Each of these libraries would otherwise start a thread for every core, in every worker.
_THREAD_CAPS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
# Windows commits the writable sections of a GPU build's DLLs at once, in each process that imports torch.
_GPU_LIBRARIES = ("torch_cuda.dll", "torch_hip.dll", "torch_xpu.dll")
GPU_HOST_BYTES = 2 << 30
_BOOT = (
    "import os, sys; sys.path[:] = os.environ.pop('SPAWNLOADER_PATH').split(os.pathsep); "
    # In spawnloader-host, Python may take that program for its base executable, which multiprocessing starts.
    "sys._base_executable = os.environ.pop('SPAWNLOADER_BASE_PYTHON'); "
    "from spawnloader._worker.main import main; main()"
)


def worker_environment() -> dict[str, str]:
    environment = {**dict.fromkeys(_THREAD_CAPS, "1"), **os.environ}
    if sys.platform == "win32" and not why_not_the_executable():
        # Under python.exe, LoadLibrary finds the DLLs beside it because that is the application's folder. It goes last,
        # because a worker's children inherit the PATH.
        folder, path = os.path.dirname(_python_library() or ""), environment.get("PATH", "")
        if os.path.normcase(folder) not in os.path.normcase(path).split(os.pathsep):
            environment["PATH"] = os.pathsep.join(filter(None, [path, folder]))
    return environment


def requirements(
    reuse: bool, cpp_dataset: bool = False, preload: Sequence[str] = (), persistent: bool = False, host_bytes: int = 0
) -> _native.HostRequirements:
    """A new host imports `preload` while it waits. Any host may still serve, since it imports what it lacks."""
    environment = worker_environment()
    if sys.flags.ignore_environment:
        # The flag itself cannot be passed on, because the host must read the hash seed.
        environment = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}
    for name in ("PYTHONINSPECT", "PYTHONWARNINGS"):
        environment.pop(name, None)
    environment[PRELOAD_VARIABLE] = ",".join(preload)
    environment["PYTHONHASHSEED"] = process_start.hash_seed
    environment[process_start.HASH_SECRET_VARIABLE] = process_start.hash_secret()
    environment["SPAWNLOADER_PATH"] = os.pathsep.join(_import_path())

    interpreter = sys.executable
    environment["SPAWNLOADER_BASE_PYTHON"] = base = getattr(sys, "_base_executable", interpreter)
    if sys.platform == "win32" and not pyinstaller.can_host:
        # Without this, Python 3.10 takes the running program for sys.executable, and seeks its library from there.
        environment["__PYVENV_LAUNCHER__"] = interpreter
        interpreter = base  # A venv's python.exe only starts the real one, whose process is the one to watch.
    boot = [*_interpreter_flags(), "-c", _BOOT, CPP_DATASET if cpp_dataset else PYTHON_DATASET]
    commands = [_as_the_debugger_wants([interpreter, *boot, "interpreter"])]
    if pyinstaller.can_host:
        commands = [[sys.executable, pyinstaller.FLAG, boot[-1], "interpreter"]]
    if cpp_dataset:
        commands.insert(0, [str(HOST_PROGRAM), "native"])
    elif (library := _python_library()) and not why_not_the_executable():
        commands.insert(0, [str(HOST_PROGRAM), "python", library, interpreter, *boot, "executable"])
    return _native.HostRequirements(
        [[os.fsencode(word) for word in command] for command in commands],
        [os.fsencode(f"{name}={value}") for name, value in environment.items()],
        "native" if cpp_dataset else "python",
        ascii((commands, environment if cpp_dataset else None)),  # A Python host is given its environment again.
        reuse and not cpp_dataset,
        persistent,
        max(host_bytes, GPU_HOST_BYTES if "torch" in preload and _is_torch_a_gpu_build() else 0),
    )


def preload_request(names: list[str]) -> bytes:
    return pickle.dumps(PreloadRequest(names, worker_environment(), _import_path()))


def _import_path() -> list[str]:
    return [*(os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)), str(PACKAGE.parent)]


def _is_torch_a_gpu_build() -> bool:
    """It can tell as soon as torch's import has begun."""
    folder = os.path.dirname(getattr(sys.modules.get("torch"), "__file__", None) or "")
    return any(os.path.isfile(os.path.join(folder, "lib", name)) for name in _GPU_LIBRARIES)


def why_not_the_executable() -> str:
    """Why Python hosts are started as `sys.executable`, as far as can be told without trying."""
    if pyinstaller.can_host:
        return "the program is frozen"
    if "pydevd" in sys.modules:
        return "a debugger is attached"
    if _python_library() is None:
        return "this Python has no shared library"
    return "" if HOST_PROGRAM.is_file() else f"{HOST_PROGRAM} is missing"


def _as_the_debugger_wants(command: list[str]) -> list[str]:
    """debugpy and PyCharm follow a child by rewriting its command, and do not see those that C++ starts."""
    setup = getattr(getattr(sys.modules.get("pydevd"), "SetupHolder", None), "setup", None) or {}
    monkey = sys.modules.get("_pydev_bundle.pydev_monkey")
    if monkey is None or not setup.get("multiprocess"):
        return command
    words = monkey.patch_args(command)
    return list(
        monkey.str_to_args_windows(" ".join(words)) if sys.platform == "win32" and words is not command else words
    )


def _interpreter_flags() -> list[str]:
    flags = stdlib_internals.interpreter_flags()
    # Warning filters travel with each iterator.
    return ["-s" if flag == "-I" else flag for flag in flags if flag != "-E" and not flag.startswith("-W")]


@functools.cache
def _python_library() -> str | None:
    """The file of this interpreter's shared library, unless it is linked statically."""
    if sys.platform == "win32":
        return winapi_internals.python_dll()
    with open("/proc/self/maps", "rb") as maps:
        paths = (line.split(maxsplit=5)[-1].rstrip(b"\n") for line in maps)
        name = b"libpython%d.%d" % sys.version_info[:2]
        return next((os.fsdecode(path) for path in paths if os.path.basename(path).startswith(name)), None)
