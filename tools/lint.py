"""Formatters, linters and the type checker."""

import json
import os
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import debian, examples, toolbox
from tools.shell import DEV, ROOT, WINDOWS, Command, files
from tools.targets import Native, Wine, build_folder

_CPP_FOLDERS = ("shm", "workers", "cuda_ipc", "vision", "loader", "python", "tests", "bench", "examples", "tools")
_MINGW = Path("/usr/lib/gcc/x86_64-w64-mingw32")


def _cpp_files() -> list[Path]:
    return [path for path in files(*_CPP_FOLDERS) if path.suffix in (".c", ".h", ".cpp", ".hpp")]


def _all_pass(*commands: Command) -> bool:
    return not sum(subprocess.call([toolbox.BIN / name, *rest], cwd=ROOT) != 0 for name, *rest in commands)


def format_sources() -> bool:
    toolbox.prepare()
    return _all_pass(["clang-format", "-i", *_cpp_files()], ["ruff", "check", "--fix-only", "-q"], ["ruff", "format"])


def _check_workflow() -> bool:
    if WINDOWS:
        return True
    return (
        subprocess.call([toolbox.conda("actionlint", False, "actionlint") / "bin/actionlint", *files(".github")]) == 0
    )


def _check_imports() -> bool:
    command: Command = [toolbox.BIN / "lint-imports", "--no-cache", "--no-logo", ROOT / "pyproject.toml"]
    return subprocess.call(command, cwd=ROOT / "python") == 0


def check_python() -> bool:
    """The checks that take only seconds."""
    return _check_imports() & _all_pass(["ruff", "format", "--check"], ["ruff", "check"])


def check_style() -> bool:
    native = Native()
    native.prepare()
    mypy: Command = ["mypy", "--python-executable", native.python]
    return (
        _check_workflow()
        & check_python()
        & _all_pass(
            ["clang-format", "--dry-run", "--Werror", *_cpp_files()],
            [*mypy, "--platform", "linux", "--cache-dir", DEV / "mypy/linux"],
            [*mypy, "--platform", "win32", "--cache-dir", DEV / "mypy/windows"],
        )
    )


def _compile_commands(folder: Path, extra: str, is_apart: bool) -> dict[Path, dict[str, str]]:
    """For each source. Unless `is_apart`, those that the build compiles as one share a command."""
    commands = {}
    for entry in json.loads((folder / "compile_commands.json").read_text()):
        file = entry["file"]
        for source in re.findall(r'#include "(.*)"', Path(file).read_text()) if "/Unity/" in file else [file]:
            unit = source if is_apart else file
            # Clang knows no character set but UTF-8.
            command = re.sub(r"-fexec-charset=\S+", "", entry["command"].replace(file, unit))
            commands[Path(source)] = entry | {"file": unit, "command": f"{command} {extra}"}
    return commands


def _tidy(library_flags: Callable[[bool], list[str]], *options: str, is_apart: bool) -> bool:
    """Runs clang-tidy on each source: with the Linux flags, or with MinGW's if only Windows builds it."""
    debian.install(debian.CROSS, required=True)
    commands: dict[Path, dict[str, str]] = {}
    for target in (Wine(), Native()):
        target.prepare()
        examples.build(target)
        windows = isinstance(target, Wine)
        flags = ["-Wno-unknown-warning-option", *["--target=x86_64-w64-mingw32"] * windows, *library_flags(windows)]
        for folder in (build_folder(target.preset), examples.folder(target)):
            commands |= _compile_commands(folder, " ".join(flags), is_apart)
    units = {commands[path]["file"]: commands[path] for path in _cpp_files() if path.suffix == ".cpp"}
    (DEV / "tidy").mkdir(exist_ok=True)
    (DEV / "tidy/compile_commands.json").write_text(json.dumps(list(units.values())))

    def tidy(unit: str) -> bool:
        command: Command = [
            *("nice", "-n", "19", toolbox.BIN / "clang-tidy"),
            "--quiet",
            *options,
            f"-p={DEV / 'tidy'}",
            unit,
        ]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            print(done.stdout, done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return all(list(threads.map(tidy, units)))


def check_cpp() -> bool:
    def gnu_library(windows: bool) -> list[str]:
        headers = next(_MINGW.glob("*-posix")) / "include/c++"
        return [f"-isystem{headers}", f"-isystem{headers}/x86_64-w64-mingw32"] if windows else []

    return _tidy(gnu_library, is_apart=False)  # Reading the libraries' headers takes most of the time.


def check_portability() -> bool:
    """The nearest to MSVC that Linux has: a second compiler and standard library, with nothing that is only GNU's.

    Like MSVC's, this library then has iterators that are not pointers, and its headers do not include each other.
    """
    toolbox.prepare()
    headers = toolbox.conda("libcxx", False, "libcxx-devel=21") / "include/c++/v1"
    switches = ("REMOVE_TRANSITIVE_INCLUDES", "ABI_USE_WRAP_ITER_IN_STD_ARRAY", "ABI_USE_WRAP_ITER_IN_STD_STRING_VIEW")
    flags = ["-nostdinc++", f"-isystem{headers}", "-pedantic-errors", *(f"-D_LIBCPP_{name}" for name in switches)]
    flags.append("-DBOOST_NO_CXX98_FUNCTION_BASE")  # Debian's Boost knows that of MSVC's library, but not of this one.
    # The last check looks only at the file that is compiled, so it needs the sources apart.
    return _tidy(lambda _: flags, "--checks=-*,clang-diagnostic-*,misc-unused-using-decls", is_apart=True)
