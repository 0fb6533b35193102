"""`python -m spawnloader doctor`: starts a worker, moves a batch, and reports what is wrong with this installation."""

import argparse
import json
import sys
from pathlib import Path

from spawnloader._cli.doctor import checks, installation, self_test

_DEFAULT_REPORT = "spawnloader-self-test.json"


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m spawnloader doctor", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--self-test",
        nargs="*",
        metavar="CHECK",
        choices=list(checks.CHECKS),
        help=f"test this machine for about two minutes, and write a report. Checks: {', '.join(checks.CHECKS)}",
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help=f"for --self-test; default: {_DEFAULT_REPORT}")
    options = parser.parse_args(arguments)
    if options.self_test is None:
        if options.report is not None:
            parser.error("--report needs --self-test")
        return _diagnose(options.json)
    path = options.report or Path(_DEFAULT_REPORT)
    try:
        path.open("a").close()
    except OSError as error:
        parser.error(f"cannot write the report to {path}: {error.strerror}. Choose another place with --report")
    names = [name for name in checks.CHECKS if name in options.self_test or not options.self_test]
    passed = self_test.run(names, path)
    if options.json:
        print(path.read_text())
    return 0 if passed else 1


def _diagnose(as_json: bool) -> int:
    report = installation.examine()
    if as_json:
        print(json.dumps({**report, "problems": report.problems}, indent=2))
    else:
        lines = [f"{name.replace('_', ' '):<22}{value}" for name, value in report.items()]
        lines += [f"\nProblem: {each['problem']}\nFix: {each['fix']}" for each in report.problems] or ["\nNo problems."]
        encoding = sys.stdout.encoding or "ascii"
        print("\n".join(lines).encode(encoding, "replace").decode(encoding))
    return 1 if report.problems else 0
