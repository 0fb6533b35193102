#!/usr/bin/env python3
"""Builds, runs and tests spawnloader. Whatever is missing is installed, Python packages under .dev/."""

import argparse
import sys

from tools import commands, docs, gpu, lint, stages, wheels
from tools.shell import WINDOWS, SetupError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="dev.py", description=__doc__)
    sub = top.add_subparsers(dest="command", required=True)
    for name, summary in commands.PASS_THROUGH.items():
        sub.add_parser(name, help=summary)
    test = sub.add_parser("test", help="run the linters, GoogleTest and pytest, natively and (on Linux) under Wine")
    test.add_argument(
        "stages",
        nargs="*",
        metavar="STAGE",
        help=f"default: {', '.join(stages.first_tier())}. Second tier: {', '.join(stages.second_tier())}. "
        "Or quick, or all",
    )
    wheel = sub.add_parser("wheel", help="build the wheels and the sdist into dist/")
    wheel.add_argument("--windows", action="store_true", help="cross-build for Windows")
    wheel.add_argument("--python", action="append", choices=wheels.VERSIONS, help="only for this version")
    sub.add_parser("fuzz", help="fuzz decoders and kernels with libFuzzer").add_argument(
        "--seconds", type=int, default=300
    )
    sub.add_parser("gpu-test", help="run the GPU tests and benchmark; fails without a GPU")
    bundle = sub.add_parser("gpu-bundle", help="prepare gpu-test for a machine with Python, torch and no network")
    bundle.add_argument("--windows", action="store_true", help="for a Windows machine")
    bundle.add_argument("--python", action="append", choices=wheels.VERSIONS, help=f"default: {gpu.DEFAULT_VERSION}")
    sub.add_parser("docs", help="build the manual and its reference as a site")
    sub.add_parser("format", help="format the C++ and Python sources in place")
    return top


def main(argv: list[str]) -> int:
    # Split by hand, because argparse would take the options that are meant for the program.
    if argv and argv[0] in commands.PASS_THROUGH:
        windows = argv[1:2] == ["--windows"]
        return commands.pass_through(argv[0], windows, argv[1 + windows :])
    args = parser().parse_args(argv)
    match args.command:
        case "test":
            return stages.run(args.stages)
        case "wheel":
            wheels.build(args.windows, args.python or wheels.VERSIONS)
            return 0
        case "docs":
            return int(not docs.build())
        case "fuzz":
            return int(not all(run(f"-max_total_time={args.seconds}") for run in (stages.fuzz, stages.fuzz_images)))
        case "gpu-test":
            return gpu.test()
        case "gpu-bundle":
            return gpu.bundle(args.windows or WINDOWS, args.python or [gpu.DEFAULT_VERSION])
    return int(not lint.format_sources())


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SetupError as error:
        sys.exit(f"dev.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
