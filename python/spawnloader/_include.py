"""`python -m spawnloader include`: prints the folder of the headers that a C++ dataset needs."""

import argparse
from pathlib import Path


def run(arguments: list[str]) -> int:
    argparse.ArgumentParser(prog="python -m spawnloader include", description=__doc__).parse_args(arguments)
    print(Path(__file__).with_name("include"))
    return 0
