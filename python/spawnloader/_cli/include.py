"""`python -m spawnloader include`: prints the folder of the headers that a C++ dataset needs."""

import argparse

from spawnloader._core.extension import PACKAGE


def run(arguments: list[str]) -> int:
    argparse.ArgumentParser(prog="python -m spawnloader include", description=__doc__).parse_args(arguments)
    print(PACKAGE / "include")
    return 0
