#!/usr/bin/env python3
"""Builds, runs and tests spawnloader. Whatever is missing is installed, Python packages under .dev/."""

import argparse
import sys

from tools import commands
from tools.shell import SetupError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="dev.py", description=__doc__)
    sub = top.add_subparsers(dest="command", required=True)
    for name, summary in commands.PASS_THROUGH.items():
        sub.add_parser(name, help=summary)
    test = sub.add_parser("test", help="run the linters, GoogleTest and pytest, natively and (on Linux) under Wine")
    test.add_argument("stages", nargs="*", metavar="STAGE", help=f"only these: {', '.join(commands.stages())}")
    sub.add_parser("format", help="format the C++ and Python sources in place")
    return top


def main(argv: list[str]) -> int:
    # Split by hand, because argparse would take the options that are meant for the program.
    if argv and argv[0] in commands.PASS_THROUGH:
        windows = argv[1:2] == ["--windows"]
        return commands.pass_through(argv[0], windows, argv[1 + windows :])
    args = parser().parse_args(argv)
    return commands.test(args.stages) if args.command == "test" else commands.format_sources()


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SetupError as error:
        sys.exit(f"dev.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
