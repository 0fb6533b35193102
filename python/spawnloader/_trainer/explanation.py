"""`DataLoader.explain`: what reaches a worker and how, as data and as text."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from spawnloader import _pipelines
from spawnloader._compat import torch_internals
from spawnloader._core.messages import EpochSettings, UserObjects
from spawnloader._core.options import Options, saves_state
from spawnloader._trainer import acquire, launch
from spawnloader._trainer.cpp_protocol import needs_no_python
from spawnloader._trainer.history import LoaderHistory
from spawnloader._trainer.host_reports import HostReports
from spawnloader._trainer.python_protocol import PythonProtocol, objects_to_send
from spawnloader._trainer.worker_group import Schedule, WorkerGroup
from spawnloader._transfer.plan import Item
from spawnloader._transfer.send import inventory
from spawnloader._transfer.send.payload import MustStay

_MOST_ROWS = 25


class Explanation(dict[str, Any]):
    """A dict that prints as text."""

    def __str__(self) -> str:
        items = [(each["how"], each["path"], each["type"], _size(each["size"]), each["note"]) for each in self["items"]]
        sections: dict[str, list[Any]] = {
            "How the dataset reaches a worker": items,
            "Pipeline": [
                ("native" if each["is_native"] else "Python", each["path"], each["step"], each["reason"])
                for each in self["pipeline"]
            ],
            "Settings that travel": [(line,) for line in textwrap.wrap(", ".join(self["settings"]), 100)],
            "Statements that run again": [
                (each["file"], f"lines {_ranges(each['lines'])}") for each in self["run_again"]
            ],
            "Hosts import": [
                (", ".join(each["packages"]), f"{each['seconds']:.2f} s", each["reason"]) for each in self["imports"]
            ],
            "Imported only when used": [(line,) for line in textwrap.wrap(", ".join(self["deferred"]), 100)],
            "Doubts": [("checked" if each["is_checked"] else "to check", each["doubt"]) for each in self["doubts"]],
            "Problems": [(each,) for each in self["problems"]],
        }
        lines = [f"{self['loader']}: served by {self['served_by']}{self['reason'] and ', because '}{self['reason']}"]
        for title, rows in sections.items():
            lines += ["", title, *_table(rows)] if rows else []
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text("")  # explain() has printed it, so a notebook need not.


def explain(loader: Any, options: Options) -> Explanation:
    result = Explanation(
        loader=acquire.name_of(loader), served_by="spawnloader", reason=acquire.why_left_to_stock(loader)
    )
    result.update(items=[], pipeline=[], settings=[], run_again=[], imports=[], deferred=[], problems=[], doubts=[])
    if result["reason"]:
        result["served_by"] = "torch's own workers"
        return result
    is_batched = torch_internals.is_batched(loader)
    steps = _pipelines.describe(loader.dataset, loader.collate_fn if is_batched else None, options.native)
    result["pipeline"] = [each._asdict() for each in steps]
    workers = "1 worker" if loader.num_workers == 1 else f"{loader.num_workers} workers"
    if not loader.num_workers:
        result.update(served_by="the trainer itself", reason="num_workers is 0")
    elif fallback := LoaderHistory.of(loader).fallback:
        result.update(served_by="the trainer itself", reason=fallback)
    elif needs_no_python(loader):
        result["served_by"] = f"spawnloader, with {workers} in C++"
    else:
        result["served_by"] = f"spawnloader, with {workers}"
        if why := launch.why_not_the_executable():
            result["served_by"] += f" under python itself ({why})"
        try:
            _add_transfer(result, loader, options)
        except MustStay as reason:
            result.update(served_by="the trainer itself", reason=str(reason))
    return result


def _add_transfer(result: Explanation, loader: Any, options: Options) -> None:
    is_iterable = torch_internals.is_iterable(loader)
    settings = EpochSettings(
        1,
        0,
        is_iterable,
        torch_internals.is_batched(loader),
        False,
        None,
        False,
        saves_state(loader),
        False,
        False,
        options.native,
    )
    objects = UserObjects(loader.dataset, loader.collate_fn, loader.worker_init_fn)
    objects = objects_to_send(objects, settings, options.light_hosts)
    hosts = LoaderHistory.of(loader).hosts
    found = inventory.take(objects, options.light_hosts, hosts.served if hosts else set())
    hosts = hosts if hosts and hosts.fullest else _load_in_one_worker(loader, options, objects, settings)
    report = hosts.fullest
    assert report
    checked = LoaderHistory.of(loader).checked
    doubts = [{"doubt": each, "is_checked": each in checked} for each in hosts.doubts]
    items = _as_one_pipeline(found.items, loader) if _pipelines.is_standalone(objects.dataset) else found.items
    imported = {name for each in report.imports for name in each.packages}
    result.update(
        items=[each._asdict() for each in items],
        settings=[*found.settings, *hosts.travelled],
        run_again=[{"file": path, "lines": lines} for path, lines in found.run_again.items()],
        imports=[each._asdict() for each in report.imports],
        deferred=[name for name in found.deferred if name not in imported],
        problems=found.notices,
        doubts=doubts,
    )


def _as_one_pipeline(items: list[Item], loader: Any) -> list[Item]:
    """The parts of a native pipeline have no path in the user's dataset."""
    size = sum(each.size or 0 for each in items)
    return [Item("dataset", type(loader.dataset).__qualname__, "shared", size, "as a native pipeline, without torch")]


def _load_in_one_worker(loader: Any, options: Options, objects: UserObjects, settings: EpochSettings) -> HostReports:
    """It runs neither worker_init_fn nor the dataset's `__iter__`."""
    settings = settings._replace(iterable=False, tracks_positions=False, native=False)
    protocol = PythonProtocol(objects._replace(worker_init_fn=None), settings, options.light_hosts)
    group = WorkerGroup(
        protocol, acquire.requirements_of(loader, options), settings, options, Schedule(1, True, 0), [{}]
    )
    try:
        group.wait_for_report()
        group.take(None, lambda: None)  # It raises if the worker has died.
    finally:
        group.close(float("inf"))
    return group.hosts


def _size(size: int | None) -> str:
    if size is None:
        return ""
    return f"{size} B" if size < 10_000 else f"{size / 1e3:.0f} kB" if size < 10_000_000 else f"{size / 1e6:.0f} MB"


def _ranges(numbers: list[int]) -> str:
    runs = (
        [number for _, number in run]
        for _, run in itertools.groupby(enumerate(numbers), lambda each: each[1] - each[0])
    )
    return textwrap.shorten(", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs), 80)


def _table(rows: list[Any]) -> Iterator[str]:
    shown: Iterable[Any] = rows[:_MOST_ROWS]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip()
    if len(rows) > _MOST_ROWS:
        yield f"  and {len(rows) - _MOST_ROWS} more"
