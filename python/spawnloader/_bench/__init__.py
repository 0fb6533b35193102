"""`python -m spawnloader bench`: spawnloader against the stock loader, on this machine."""

import argparse
import json
import os
import platform
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import spawnloader
from spawnloader._arguments import positive
from spawnloader._bench import measure
from spawnloader._bench.measure import OURS, Figure
from spawnloader._bench.workloads import WORKLOADS


def _paths() -> list[str]:
    return [f"train/n{number % 1000:08}/image_{number}.jpg" for number in range(1_300_000)]


_STARTS: dict[str, tuple[str, Callable[[], Any]]] = {
    "start": ("A small dataset", WORKLOADS["rows"].dataset),
    "start-list": ("1.3 million paths in a list", _paths),
    "start-shared-list": ("The same in a SharedList", lambda: spawnloader.SharedList(_paths())),
    "start-array": ("A 1 GB array", lambda: np.ones((1 << 20, 256), np.float32)),
}
_DEFAULT = ("images", "rows", "records", "start")


def _machine() -> str:
    system = platform.platform()
    if "WINEPREFIX" in os.environ or "WINELOADER" in os.environ or "WINEUSERNAME" in os.environ:
        system = f"Wine, not Windows ({system})"
    return f"{system}, {os.cpu_count()} cores, Python {platform.python_version()}, torch {torch.__version__}"


def _show(figures: dict[str, Figure], higher_is_better: bool, remarks: dict[str, str]) -> None:
    for name, figure in figures.items():
        ratio = figures[OURS].median / figure.median
        verdict = "" if name == OURS else f"spawnloader {ratio if higher_is_better else 1 / ratio:.1f}x"
        spread = f"({figure.lowest:,.0f} to {figure.highest:,.0f})"
        print(
            f"  {name:<12}{figure.median:>10,.0f} {spread:<22}{verdict:<20}{remarks.get(name, '')}".rstrip(), flush=True
        )


def run(arguments: list[str]) -> int:
    known = [*WORKLOADS, *_STARTS]
    parser = argparse.ArgumentParser(prog="python -m spawnloader bench", description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"all, or any of {', '.join(known)}; default: {', '.join(_DEFAULT)}"
    )
    parser.add_argument("--workers", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_args(arguments)
    if unknown := [case for case in args.cases if case not in (*known, "all")]:
        parser.error(f"no case is called {unknown[0]}; choose from {', '.join(known)}")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"there is no folder {args.json.parent}")

    warnings.filterwarnings("ignore", "This DataLoader will create")
    sides = measure.sides(args.workers)
    report: dict[str, Any] = {"machine": _machine(), "workers": args.workers, "rounds": args.rounds, "cases": {}}
    print(f"{_machine()}\n{args.workers} workers; medians of {args.rounds} interleaved rounds (lowest to highest)")
    for case in known if "all" in args.cases else args.cases or _DEFAULT:
        if case in WORKLOADS:
            print(f"\n{WORKLOADS[case].title}: batches a second", flush=True)
            results = measure.throughput(WORKLOADS[case], sides, args.rounds)
            costs = {
                name: f"trainer CPU {each['trainer_cpu_us'].median:,.0f} us a batch" for name, each in results.items()
            }
            _show({name: each["batches_per_second"] for name, each in results.items()}, True, costs)
        else:
            title, make = _STARTS[case]
            print(f"\n{title}: ms to the first batch of a later epoch, workers not persistent", flush=True)
            times = measure.first_batch(
                make(), {name: side for name, side in sides.items() if name != "no workers"}, args.rounds
            )
            _show(times, False, {})
            results = {name: {"first_batch_ms": figure} for name, figure in times.items()}
        report["cases"][case] = {
            name: {key: figure._asdict() for key, figure in each.items()} for name, each in results.items()
        }
    if args.json:
        args.json.write_text(json.dumps(report, indent=2))
    return 0
