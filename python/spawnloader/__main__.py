"""The command line. Each command is the module of that name in `_cli`, with a function `run`."""

import argparse
import importlib
import sys

_COMMANDS = {
    "run": "run a program with every DataLoader on spawnloader",
    "demo": "train a small net with stock spawn and with spawnloader",
    "doctor": "[--self-test]: start a worker, and report what is wrong with this installation",
    "include": "print the folder of the headers for a C++ dataset",
    "bench": "compare spawnloader with the stock loader on this machine",
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m spawnloader", description="A faster runtime for DataLoader.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    # Only the first word is parsed here, because the rest may be meant for the user's script.
    command, rest = parser.parse_args(arguments[:1]).command, arguments[1:]
    code: int = importlib.import_module(f"spawnloader._cli.{command}").run(rest)
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
