"""`python -m spawnloader bench`: spawnloader against other loaders, on this machine."""

import argparse
import importlib.util
import json
import os
import platform
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import spawnloader
from spawnloader import _native
from spawnloader._cli.arguments import positive
from spawnloader._cli.bench import cached, chart, costs, pipelines, projects, scripts, starts, throughput
from spawnloader._cli.bench.measure import RATE, Table
from spawnloader._cli.bench.sides import OURS
from spawnloader._cli.bench.workloads import WORKLOADS


class _Case(NamedTuple):
    title: str
    run: Callable[[argparse.Namespace], Table]
    needs: str = ""  # A package, "--native" or "a GPU".


def _start(title: str, make_dataset: Callable[[], Any]) -> _Case:
    return _Case(f"Starting, workers not persistent: {title}", partial(starts.first_batches, make_dataset))


_CASES = {
    **{name: _Case(workload.title, partial(throughput.in_memory, name)) for name, workload in WORKLOADS.items()},
    "jpeg": _Case("64 JPEG files with torchvision's transforms", throughput.jpeg, "torchvision"),
    **{name: _Case(*case) for name, case in pipelines.CASES.items()},
    **{name: _Case(*case) for name, case in cached.CASES.items()},
    "native": _Case("The C++ image folder against torchvision's", throughput.native, "--native"),
    "heavy-tail": _Case('Heavy-tailed sample times, with seeding="batch"', throughput.heavy_tail),
    "seeding": _Case('The smallest batches, with seeding="batch"', throughput.seeding),
    "start": _start("a small dataset", WORKLOADS["rows"].dataset),
    "start-list": _start("1.3 million paths in a list", starts.paths),
    "start-shared-list": _start("the same in a SharedList", lambda: spawnloader.SharedList(starts.paths())),
    "start-array": _start("a 1 GB array", lambda: np.ones((1 << 20, 256), np.float32)),
    "start-arrays": _start("100,000 small arrays in a list", starts.arrays),
    "start-records": _start("200,000 records in a list", starts.records),
    **{name: _Case(*case) for name, case in scripts.CASES.items()},
    **{name: _Case(*case) for name, case in projects.CASES.items()},
    "list-memory": _Case("Memory of 1.3 million paths in a list, with 8 workers", costs.list_memory, "psutil"),
    "memory": _Case("Memory", costs.memory, "psutil"),
    "overheads": _Case("Overheads", costs.overheads, "psutil"),
    "growth": _Case("500 batches of 32 samples with 6 leaves, and ten times each", costs.growth),
    "gpu": _Case('Images to the GPU, with device="cuda"', throughput.gpu, "a GPU"),
    "gpu-tensors": _Case("Images that are CUDA tensors in the workers", throughput.gpu_tensors, "a GPU"),
}
_GROUPS = {
    "all": list(_CASES),
    "pipelines": list(pipelines.CASES),
    "cache": list(cached.CASES),
    "projects": list(projects.CASES),
    "scripts": [name for name in scripts.CASES if name != "script"],
}
_DEFAULT = (*WORKLOADS, "jpeg", "start", "memory")


def _machine() -> str:
    system = platform.platform()
    if _native.is_under_wine():
        system = f"Wine, not Windows ({system})"
    return f"{system}, {os.cpu_count()} cores, Python {platform.python_version()}, torch {torch.__version__}"


def _has(need: str, args: argparse.Namespace) -> bool:
    if need == "--native":
        return args.native is not None
    return torch.cuda.is_available() if need == "a GPU" else not need or importlib.util.find_spec(need) is not None


def _show(table: Table) -> None:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    for what in dict.fromkeys(what for side in table.values() for what in side):
        print(f"  {what}")
        for name, figure in ((name, side[what]) for name, side in table.items() if what in side):
            ours, theirs = table[OURS][what]["median"], figure["median"]
            compares = name != OURS and not name.startswith("10x") and ours > 0 and theirs > 0
            verdict = f"spawnloader {ours / theirs if what == RATE else theirs / ours:.2f}x" if compares else ""
            spread = f"({number(figure['lowest'])} to {number(figure['highest'])})"
            print(f"    {name:<21}{number(theirs):>9} {spread:<22}{verdict}".rstrip(), flush=True)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m spawnloader bench", description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        metavar="CASE",
        help=f"all, pipelines, cache, projects, scripts, or any of {', '.join(_CASES)}; default: {', '.join(_DEFAULT)}",
    )
    parser.add_argument("--workers", type=positive, help="default: 2, and 8 for whole scripts")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    parser.add_argument(
        "--chart", type=Path, help="draw the whole scripts, or else the throughput, in this SVG or PNG file"
    )
    parser.add_argument("--native", type=Path, help="the library that examples/cpp/image_folder.cpp builds")
    args = parser.parse_args(arguments)
    args.workers, args.script_workers = args.workers or 2, args.workers or 8
    for case in args.cases - _GROUPS.keys():
        if case not in _CASES:
            parser.error(f"no case is called {case}; choose from {', '.join(_CASES)}")
        if not _has(_CASES[case].needs, args):
            parser.error(f"{case} needs {_CASES[case].needs}")
    for path in filter(None, (args.json, args.chart)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if args.chart and not _has("matplotlib", args):
        parser.error("--chart needs matplotlib")
    return args


def run(arguments: list[str]) -> int:
    args = _parse(arguments)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    report: dict[str, Any] = {"machine": _machine(), "workers": args.workers, "rounds": args.rounds, "cases": {}}
    report["script_workers"] = args.script_workers
    print(f"{_machine()}\n{args.workers} workers, and {args.script_workers} in whole scripts")
    print(f"Medians of {args.rounds} interleaved rounds (lowest to highest)")
    names = dict.fromkeys(each for given in args.cases or _DEFAULT for each in _GROUPS.get(given, [given]))
    # These count this process's own memory, which what other cases leave behind would disturb.
    for name in sorted(names, key=lambda name: name not in ("list-memory", "memory")):
        case = _CASES[name]
        print(f"\n{case.title}", flush=True)
        if not _has(case.needs, args):
            print(f"  not run: it needs {case.needs}")
            continue
        report["cases"][name] = {"title": case.title, "sides": case.run(args)}
        _show(report["cases"][name]["sides"])
        if args.json:
            args.json.write_text(json.dumps(report, indent=2))
    if args.chart:
        chart.draw(report, args.chart)
    return 0
