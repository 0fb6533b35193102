"""`DataLoader.explain`: what reaches a worker and how, as data."""

from types import FunctionType
from typing import Any

from spawnloader import _pipelines
from spawnloader._compat import torch_internals
from spawnloader._core.introspection import is_a, package_of
from spawnloader._core.messages import EpochSettings, UserObjects
from spawnloader._core.options import Options, saves_state
from spawnloader._trainer import acquire, explanation_text
from spawnloader._trainer.epochs.history import LoaderHistory
from spawnloader._trainer.group.cpp_protocol import needs_no_python
from spawnloader._trainer.group.python_protocol import PythonProtocol, objects_to_send
from spawnloader._trainer.group.worker_group import Schedule, WorkerGroup
from spawnloader._trainer.hosts import launch
from spawnloader._trainer.hosts.host_reports import HostReports
from spawnloader._transfer import object_paths
from spawnloader._transfer.plan import Import, Item
from spawnloader._transfer.send import inventory
from spawnloader._transfer.send.payload import MustStay


class Explanation(dict[str, Any]):
    """A dict that prints as text."""

    def __str__(self) -> str:
        return explanation_text.of(self)

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        printer.text("")  # explain() has printed it, so a notebook need not.


def explain(loader: Any, options: Options) -> Explanation:
    result = Explanation(
        loader=acquire.name_of(loader), served_by="spawnloader", reason=acquire.why_left_to_stock(loader)
    )
    result.update(items=[], pipeline=[], settings=[], run_again=[], imports=[], deferred=[], problems=[], doubts=[])
    result["light_tensors"] = {"refused": "there are no Python workers"}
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
        imports=_with_paths(report.imports, objects),
        deferred=[name for name in found.deferred if name not in imported],
        problems=[*found.notices, *(each for each in hosts.doubts if each.startswith("a statement failed"))],
        doubts=doubts,
        light_tensors={"refused": found.no_light_tensors or LoaderHistory.of(loader).needed_torch()},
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


def _with_paths(imports: list[Import], objects: UserObjects) -> list[dict[str, Any]]:
    """Adds to each the nearest object that needs its first package, if there is one."""
    paths: dict[str, str] = {}
    for node in object_paths.walk(objects._asdict().items()):
        is_named = is_a(node.value, type | FunctionType)
        for each in [node.value] if is_named else type(node.value).__mro__:
            # A host has torch's dataset classes and its default collation without importing it.
            if (
                not str(getattr(each, "__module__", "")).startswith("torch.utils.data")
                and package_of(each) not in paths
            ):
                paths[package_of(each)] = node.path()
    return [each._asdict() | {"path": paths.get(each.packages[0], "")} for each in imports]
