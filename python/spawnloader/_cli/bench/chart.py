"""Draws a report: its whole scripts if it has any, and otherwise its throughput. It needs matplotlib."""

from pathlib import Path
from typing import Any

from spawnloader._cli.bench import scripts
from spawnloader._cli.bench.measure import RATE
from spawnloader._cli.bench.sides import OURS, PEERS, STOCK

_COLOURS = ("#1f6feb", "#57606a", "#afb8c1", "#d4a72c", "#eac54f")


def draw(report: dict[str, Any], path: Path) -> None:
    import matplotlib

    cases = [case for name, case in report["cases"].items() if name in scripts.CASES]
    figure = _scripts(cases) if cases else _throughput(report)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _scripts(cases: list[dict[str, Any]]) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.2 + 1.0 * len(cases)), layout="constrained")
    panels, names = (
        figure.subplots(1, 3, sharey=True),
        [name for name in cases[0]["sides"] if name != scripts.FIRST_RUN],
    )
    height = 0.85 / len(names)
    for axes, what in zip(panels, (scripts.FIRST_BATCH, scripts.EPOCH, scripts.MEMORY), strict=True):
        for row, (name, colour) in enumerate(zip(names, _COLOURS, strict=False)):
            values = [case["sides"][name].get(what, {}).get("median", 0) for case in cases]
            places = [place + height * (row - (len(names) - 1) / 2) for place in range(len(cases))]
            bars = axes.barh(places, values, height, label=name, color=colour)
            axes.bar_label(
                bars, [f"{each:,.0f}" if each >= 10 else f"{each:.2g}" for each in values], padding=3, size=8
            )
        axes.margins(x=0.2)
        axes.set_xlabel(what)
    panels[0].set_yticks(range(len(cases)), [case["title"].partition(": ")[2] for case in cases])
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=len(names), frameon=False)
    return figure


def _throughput(report: dict[str, Any]) -> Any:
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
    return figure
