"""The stages of `dev.py test`."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tools import clang_windows, debian, docs, examples, installs, lint, targets
from tools.shell import DEV, ROOT, WINDOWS, Command, SetupError, quietly, say
from tools.targets import Native, Target, Wine

Stages = dict[str, Callable[[], bool]]
# These cover each layer of the package, need nothing built but the package, and mostly share the warm hosts.
_QUICK = (
    "api/test_explain.py",
    "api/test_loader.py",
    "api/test_parity.py",
    "batch/test_errors.py",
    "pipelines/test_datasets.py",
    "trainer/test_seeding.py",
    "trainer/test_stats.py",
    "transfer/test_large_data.py",
    "transfer/test_left_objects.py",
    "transfer/test_light_hosts.py",
    "transfer/test_script_state.py",
    "transfer/test_top_level.py",
    "transfer/test_views.py",
)
_FUZZ_FLAGS = ("-std=c++20", "-O1", "-g1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all")


def _cpp_tests(target: Target) -> bool:
    target.prepare()
    target.build("spawnloader_tests")
    return target.run([target.program("spawnloader_tests"), "--gtest_brief=1"]) == 0


def _sanitized_tests(preset: str) -> bool:
    Native().prepare()
    targets.cmake(preset, {}, "spawnloader_tests")
    # Without address randomisation, because GCC's sanitizer runtimes reject the layout of newer kernels.
    program = targets.build_folder(preset) / "bin/spawnloader_tests"
    # Up to GCC 13 the leak check can misplace a loaded library's thread-local block, and crash.
    env = os.environ | {"ASAN_OPTIONS": "intercept_tls_get_addr=0"}
    return subprocess.call(["setarch", "--addr-no-randomize", program, "--gtest_brief=1"], env=env) == 0


def _python_tests(target: Target, *selection: str) -> bool:
    debian.install(debian.DATA, required=False)
    target.prepare()
    target.build("spawnloader_test_libraries")
    examples.build(target)
    options = ("-q", "--disable-warnings", "--durations=15")
    return target.run([target.python, "-m", "pytest", *options, *selection], cwd=ROOT) == 0


def _quick_tests() -> bool:
    native = Native()
    native.prepare()
    paths = [f"tests/python/{name}" for name in _QUICK]
    command: Command = [native.python, "-m", "pytest", "-qx", "--disable-warnings", "-m", "not many_starts", *paths]
    return lint.check_python() and native.run(command, cwd=ROOT) == 0


def _slow_tests(target: Target) -> bool:
    target.prepare()
    target.add_frameworks()
    # Once fastai is imported, every loader is checked against the trainer, which other tests do not expect.
    apart = "tests/slow/test_fastai.py"
    return _python_tests(target, "tests/slow", "--ignore", apart) & _python_tests(target, apart)


def fuzz(*options: str) -> bool:
    debian.install(debian.FUZZER, required=True)
    program = DEV / "build/fuzz"
    program.parent.mkdir(parents=True, exist_ok=True)
    sources = ["tests/fuzz/decoders.cpp", "workers/protocol/messages.cpp", "workers/protocol/layout.cpp"]
    quietly(["clang++-14", *_FUZZ_FLAGS, "-I.", "-Iworkers/include", *sources, "-o", program])
    return _run_fuzzer(program, *options)


def _run_fuzzer(program: Path, *options: str) -> bool:
    command = [
        "setarch",
        "--addr-no-randomize",
        str(program),
        f"-artifact_prefix={DEV}{os.sep}",
        "-max_len=512",
        "-print_funcs=0",
    ]
    return subprocess.call([*command, *options]) == 0


def fuzz_images(*options: str) -> bool:
    debian.install(debian.BUILD | debian.FUZZER, required=True)
    program = DEV / "build/fuzz-images"
    program.parent.mkdir(parents=True, exist_ok=True)
    sources: list[str | Path] = ["tests/fuzz/images.cpp", *sorted((ROOT / "vision").rglob("*.cpp"))]
    quietly(["clang++-14", *_FUZZ_FLAGS, "-ffp-contract=off", "-I.", *sources, "-ldeflate", "-ljpeg", "-o", program])
    return _run_fuzzer(program, *options)


def first_tier() -> Stages:
    found: Stages = {
        "style": lint.check_style,
        "cpp": partial(_cpp_tests, Native()),
        "python": partial(_python_tests, Native()),
    }
    if not WINDOWS:
        found["docs"] = docs.build
        found["wine-cpp"] = partial(_cpp_tests, Wine())
        found["wine-python"] = partial(_python_tests, Wine(), "-m", "not many_starts")
        found["asan"] = partial(_sanitized_tests, "asan")
        found["fuzz"] = partial(fuzz, "-seed=1", "-runs=30000", "-verbosity=0")
        found["tidy"] = lint.check_cpp
    return found


def second_tier() -> Stages:
    found: Stages = {"slow": partial(_slow_tests, Native())}
    if not WINDOWS:
        found["tsan"] = partial(_sanitized_tests, "tsan")
        found["wine-starts"] = partial(_python_tests, Wine(), "-m", "many_starts")
        found["wine-slow"] = partial(_slow_tests, Wine())
        found["wine-clang"] = clang_windows.check
        found["pythons"] = installs.check_pythons
        found["wheels"] = partial(installs.check_wheels, False)
        found["wine-wheels"] = partial(installs.check_wheels, True)
        found["fuzz-images"] = partial(fuzz_images, "-seed=1", "-max_total_time=120", "-verbosity=0")
        found["portable"] = lint.check_portability
        found["source"] = installs.check_source
    return found


def run(names: list[str]) -> int:
    both_tiers = first_tier() | second_tier()
    known = {"quick": _quick_tests} | both_tiers
    if unknown := [name for name in names if name not in (*known, "all")]:
        raise SetupError(f"no stage is called {unknown[0]}; choose from all, {', '.join(known)}")
    names = list(both_tiers if "all" in names else names or first_tier())
    # Most stages keep only one core busy, and often wait. clang-tidy runs at the lowest priority, and fills those gaps.
    lanes: dict[str, list[str]] = {"native": [], "wine": [], "tidy": []}
    for name in names:
        lanes["wine" if name.startswith("wine-") else "tidy" if name == "tidy" else "native"].append(name)
    first, *others = filter(None, lanes.values())
    if not others:
        return _in_turn(first, known)
    debian.install(debian.BUILD | debian.CROSS | debian.EXAMPLES | debian.FUZZER | debian.DATA, required=True)
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(_in_background(lane)) for lane in others]
        code = _in_turn(first, known)
    return code or max(abs(process.returncode) for process in processes)


@contextlib.contextmanager
def _in_background(names: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the stages in another process. Leaving waits for it, and shows its output."""
    with tempfile.TemporaryFile() as log:
        say(f"{', '.join(names)}: running in the background")
        command = [sys.executable, str(ROOT / "dev.py"), "test", *names]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
            try:
                yield process
            except BaseException:
                process.terminate()
                raise
        log.seek(0)
        sys.stderr.buffer.write(log.read())


def _in_turn(names: list[str], known: Stages) -> int:
    failed = []
    for name in names:
        start = time.monotonic()
        say(f"{name}: running")
        if not known[name]():
            failed.append(name)
        say(f"{name}: {'FAILED' if name in failed else 'passed'} in {time.monotonic() - start:.0f} s")
    if failed:
        print(f"failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0
