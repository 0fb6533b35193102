"""Draws a report's throughput as multiples of the stock loader's. It needs matplotlib."""

from pathlib import Path
from typing import Any

from spawnloader._cli.bench.measure import RATE
from spawnloader._cli.bench.sides import OURS, PEERS, STOCK


def draw(report: dict[str, Any], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    rows = {}
    for case in report["cases"].values():
        rates = {name: side[RATE]["median"] for name, side in case["sides"].items() if RATE in side}
        if "no workers" in rates and STOCK in rates:
            peers = [rate for name, rate in rates.items() if name.startswith(PEERS)]
            rows[case["title"]] = rates[OURS] / rates[STOCK], max(peers, default=0) / rates[STOCK]
    figure = Figure(figsize=(9, 1.2 + 0.55 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for column, (label, colour) in enumerate(((OURS, "#1f6feb"), ("the best of torchdata and SPDL", "#afb8c1"))):
        if any(ratios := [row[column] for row in rows.values()]):
            bars = axes.barh(
                [place - 0.2 + 0.4 * column for place in range(len(rows))], ratios, 0.4, label=label, color=colour
            )
            axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.set_xscale("log")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel(f"batches a second, as a multiple of {STOCK} ({report['workers']} workers)")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
