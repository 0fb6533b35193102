"""The commands of dev.py."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from tools import debian, lint, targets
from tools.shell import ROOT, WINDOWS, SetupError, say
from tools.targets import Native, Target, Wine

PASS_THROUGH = {
    "demo": "[--windows] [ARGS...]: train a small net with stock spawn and with spawnloader",
    "python": "[--windows] ARGS...: run Python with the freshly built package",
    "bench": "[--windows] [ARGS...]: run the C++ benchmarks, then compare loaders",
}


def pass_through(command: str, windows: bool, arguments: list[str]) -> int:
    target = targets.choose(windows)
    target.prepare()
    if command == "demo":
        debian.install(debian.DATA, required=False)
    if command == "bench" and not {"-h", "--help"} & set(arguments) and (code := _cpp_benchmarks(target)):
        return code
    words = [str(target.python), *([] if command == "python" else ["-m", "spawnloader", command]), *arguments]
    if isinstance(target, Native) and not WINDOWS:
        os.execv(words[0], words)
    return target.run(words)


def _cpp_benchmarks(target: Target) -> int:
    if isinstance(target, Wine):
        source = debian.source("benchmark")
        target.build("spawnloader_bench", SPAWNLOADER_BENCHMARKS="ON", FETCHCONTENT_SOURCE_DIR_BENCHMARK=source)
    else:
        target.build("spawnloader_bench")
    return target.run([target.program("spawnloader_bench")])


def _cpp_tests(target: Target) -> bool:
    target.prepare()
    target.build("spawnloader_tests")
    return target.run([target.program("spawnloader_tests"), "--gtest_brief=1"]) == 0


def _sanitized_tests(preset: str) -> bool:
    Native().prepare()
    targets.cmake(preset, {}, "spawnloader_tests")
    # Without address randomisation, because GCC's sanitizer runtimes reject the layout of newer kernels.
    program = targets.build_folder(preset) / "bin/spawnloader_tests"
    return subprocess.call(["setarch", "--addr-no-randomize", program, "--gtest_brief=1"]) == 0


def _python_tests(target: Target) -> bool:
    debian.install(debian.DATA, required=False)
    target.prepare()
    target.build("spawnloader_test_libraries")
    return target.run([target.python, "-m", "pytest", "-q"], cwd=ROOT) == 0


def stages() -> dict[str, Callable[[], bool]]:
    found: dict[str, Callable[[], bool]] = {
        "style": lint.check_style,
        "cpp": partial(_cpp_tests, Native()),
        "python": partial(_python_tests, Native()),
    }
    if not WINDOWS:
        found["wine-cpp"] = partial(_cpp_tests, Wine())
        found["wine-python"] = partial(_python_tests, Wine())
        found["asan"] = partial(_sanitized_tests, "asan")
        found["tsan"] = partial(_sanitized_tests, "tsan")
        found["tidy"] = lint.check_cpp
    return found


def test(names: list[str]) -> int:
    known = stages()
    if unknown := [name for name in names if name not in known]:
        raise SetupError(f"no stage is called {unknown[0]}; choose from {', '.join(known)}")
    failed = []
    for name in names or known:
        start = time.monotonic()
        say(f"{name}: running")
        if not known[name]():
            failed.append(name)
        say(f"{name}: {'FAILED' if name in failed else 'passed'} in {time.monotonic() - start:.0f} s")
    if failed:
        print(f"failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def format_sources() -> int:
    return 0 if lint.format_sources() else 1
