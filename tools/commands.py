"""The commands of dev.py that run a program with the caller's arguments."""

import os

from tools import debian, examples, targets
from tools.shell import ROOT, WINDOWS
from tools.targets import Native, Target, Wine

PASS_THROUGH = {
    "demo": "[--windows] [ARGS...]: train a small net with stock spawn and with spawnloader",
    "python": "[--windows] ARGS...: run Python with the freshly built package",
    "parity": "[--windows] ARGS...: compare scripts, generated projects or a worker's modules with a real fork",
    "bench": "[--windows] [ARGS...]: compare loaders. With no case named, run the C++ benchmarks first",
    "soak": "[--windows] [ARGS...]: time deaths, Ctrl+C and exits, and look for growth over long runs",
}


def pass_through(command: str, windows: bool, arguments: list[str]) -> int:
    target = targets.choose(windows)
    target.prepare()
    program = [] if command == "python" else ["-m", "spawnloader", command]
    if command == "demo":
        debian.install(debian.DATA, required=False)
    elif command == "parity":
        program = [str(ROOT / "tests/fork_parity")]
    elif command == "soak":
        target.build("spawnloader_test_libraries")
        program = [str(ROOT / "bench/soak.py"), "--library", str(targets.build_folder(target.preset) / "bin/obedient")]
    elif command == "bench":
        if {"all", "native"} & set(arguments):
            target.add_frameworks()
            examples.build(target)
            program += ["--native", str(examples.folder(target) / "image_folder")]
        if not arguments and (code := _cpp_benchmarks(target)):
            return code
    words = [str(target.python), *program, *arguments]
    if isinstance(target, Native) and not WINDOWS:
        os.execv(words[0], words)
    return target.run(words)


def _cpp_benchmarks(target: Target) -> int:
    if isinstance(target, Wine):
        source = debian.source("benchmark")
        target.build("spawnloader_bench", SPAWNLOADER_BENCHMARKS="ON", SPAWNLOADER_benchmark_SOURCE=source)
    else:
        target.build("spawnloader_bench")
    repeats = ("repetitions=5", "enable_random_interleaving", "report_aggregates_only")
    return target.run([target.program("spawnloader_bench"), *(f"--benchmark_{option}" for option in repeats)])
