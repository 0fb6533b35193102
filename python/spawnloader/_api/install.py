"""Serves torch's own DataLoader from this runtime."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

from spawnloader._compat import fastai_internals, torchdata_internals
from spawnloader._core import errors, patching, pools
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.options import Options
from spawnloader._trainer.hosts import early_start, overrides
from spawnloader._transfer.send import children

_defaults: Options | None = None
_workers: int | str | None = None
_undo: list[Callable[[], None]] = []


def install(*, num_workers: int | Literal["auto"] | None = None, **defaults: Any) -> None:
    """Serves every `torch.utils.data.DataLoader` of this process, including those that frameworks make.

    It also serves fastai's loaders and torchdata's `StatefulDataLoader`. A loader that it cannot serve keeps its stock
    workers, and gives a `CompatibilityWarning`. Children that `multiprocessing` spawns inherit it. Without `device`, it
    does not import torch.

    Args:
        num_workers: A number, or "auto". It replaces the number of every loader that is made from now on. An iterable
            dataset that the script gave fewer than two workers gets at most one.
        **defaults: Any of the keywords that `spawnloader.DataLoader` adds. They apply to all stock loaders. Another
            call replaces them.

    Raises:
        TypeError: If a keyword is unknown, or its value has the wrong type.
        ValueError: If a value is out of range.

    Examples:
        >>> spawnloader.install(num_workers=4, seeding="batch")
        >>> loader = torch.utils.data.DataLoader(dataset)
    """
    global _defaults, _workers
    known = ["num_workers", *(field.name for field in dataclasses.fields(Options))]
    if unknown := sorted(defaults.keys() - known):
        raise TypeError(f"install() got an unexpected keyword argument {unknown[0]!r}; it takes {', '.join(known)}")
    options = Options(**defaults)
    overrides.check_workers(num_workers)
    if options.uploads:
        from spawnloader._cuda import gpu

        gpu.require()
    first, _defaults = _defaults is None, options
    _workers = overrides.from_run.get("num_workers", num_workers)
    children.set_child_setup(functools.partial(install, num_workers=num_workers, **defaults))
    needs_other_hosts = options.uploads or overrides.from_run.keys() & {"device", "reuse_workers"}
    if options.light_hosts and options.reuse_workers and not needs_other_hosts:
        early_start.arrange(None if _workers is None else 1 if _workers == "auto" else int(_workers))
    if first:
        _undo.append(when_imported("torch", _patch))
        _undo.append(
            when_imported(fastai_internals.MODULE, lambda: _undo.extend(fastai_internals.patch(_adopt_frameworks)))
        )
        _undo.append(when_imported(torchdata_internals.MODULE, _patch_torchdata))


def uninstall() -> None:
    """Undoes `install()`. Iterators that exist already carry on. Without `install()`, it does nothing."""
    global _defaults, _workers
    _defaults = _workers = None
    children.set_child_setup(None)
    while _undo:
        _undo.pop()()


install.__module__ = uninstall.__module__ = "spawnloader"


def _replace(owner: type, name: str, value: Any) -> None:
    _undo.append(patching.replace(owner, name, value))


def _changes_batches(options: Options) -> bool:
    return options.device is not None or options.seeding != "worker"


def _changes_to(loader: Any) -> dict[str, Any]:
    """The keywords that hold for the loader whatever it, or install(), was given."""
    from spawnloader._compat import torch_internals
    from spawnloader._trainer.hosts.scaling import AutoWorkers

    changes = {name: value for name, value in overrides.from_run.items() if name != "num_workers"}
    if _workers == "auto" and type(loader.num_workers) is AutoWorkers and not torch_internals.is_iterable(loader):
        changes["seeding"] = "batch"
    return changes


def _options_of(loader: Any) -> Options:
    from spawnloader._api.loader import DataLoader

    if isinstance(loader, DataLoader):
        return Options.of(loader)
    assert _defaults
    changes = _changes_to(loader)
    return dataclasses.replace(_defaults, **changes) if changes else _defaults


def _uses_torchs_iterator(loader: Any) -> bool:
    from spawnloader._api.loader import DataLoader
    from spawnloader._compat import torch_internals

    return torch_internals.iterator_maker(type(loader)) in map(torch_internals.iterator_maker, DataLoader.__mro__[:2])


def _replace_workers(loader: Any, is_frameworks: bool) -> None:
    from spawnloader._trainer import acquire

    if _workers is None or pools.is_host:
        return
    name = acquire.name_of(loader)
    if acquire.can_serve(loader) and (is_frameworks or _uses_torchs_iterator(loader)):
        overrides.replace_workers(loader, _workers, name, not is_frameworks)
    else:
        errors.warn_once(f"a {name} keeps its num_workers={loader.num_workers}, because spawnloader cannot serve it")


def _adopt_frameworks(loader: Any) -> None:
    from spawnloader._trainer import acquire

    if _defaults is not None:
        _replace_workers(loader, True)
        acquire.warm_up(loader, _options_of(loader))


def _adopt(loader: Any) -> None:
    """Call on a loader that torch's constructor has just finished."""
    from spawnloader._api.loader import CheckingLoader, DataLoader
    from spawnloader._trainer import acquire

    if _defaults is None or isinstance(loader, CheckingLoader):
        return
    _replace_workers(loader, False)
    if isinstance(loader, DataLoader):
        vars(loader).update(_changes_to(loader))  # Its own constructor goes on to start the hosts.
    else:
        acquire.warm_up(loader, _options_of(loader))


def _iterate_torchdata(loader: Any, saved: Any) -> Any:
    from spawnloader._trainer import acquire
    from spawnloader._trainer.torchdata_iterator import TorchdataIterator

    if _defaults is None or not loader.num_workers or not acquire.can_serve(loader):
        return None
    loader.check_worker_number_rationality()
    return TorchdataIterator(loader, _options_of(loader), saved)


def _patch_torchdata() -> None:
    _undo.extend(torchdata_internals.patch(_adopt_frameworks, _iterate_torchdata))


def _report_if_not_ours(iterator: Any, loader: Any) -> None:
    from spawnloader._compat import torch_internals
    from spawnloader._trainer import acquire
    from spawnloader._trainer.epochs.history import LoaderHistory

    if _defaults is None or isinstance(iterator, torch_internals.Members):
        return
    kind = type(iterator)
    if not loader.num_workers:
        if _changes_batches(_options_of(loader)):
            name = acquire.name_of(loader)
            errors.warn_once(f"install()'s device and seeding do not apply to a {name}, which has its own iterator")
        return
    if kind is not torch_internals.StockIterator:
        unknown = torchdata_internals.is_its_iterator(iterator) and torchdata_internals.why_unknown()
        LoaderHistory.of(loader).own_iterator = unknown or f"it has an iterator of its own, {kind.__name__}"
    acquire.report_left_to_stock(loader)


def _patch() -> None:
    from torch.utils.data import DataLoader as StockLoader

    from spawnloader import _pipelines
    from spawnloader._api.loader import ANY_CONTEXT
    from spawnloader._compat import torch_hooks, torch_internals
    from spawnloader._trainer import acquire, iterator, local

    construct = StockLoader.__init__
    start = torch_internals.StockIterator.__init__
    start_local = torch_internals.StockLocalIterator.__init__

    @functools.wraps(construct)
    def construct_and_prestart(self: Any, *args: Any, **kwargs: Any) -> None:
        if _workers is not None:  # torch would warn of the script's number. It checks again in iter().
            self.check_worker_number_rationality = lambda: None
        try:
            construct(self, *args, **kwargs)
        finally:
            vars(self).pop("check_worker_number_rationality", None)
        _adopt(self)

    # The iterator's constructor is replaced, because fastai constructs the iterator itself.
    @functools.wraps(start)
    def start_ours(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if _defaults is None or type(self) is not torch_internals.StockIterator or not acquire.can_serve(loader):
            start(self, loader, *args, **kwargs)
            return
        self.__class__ = iterator.Iterator
        self.__init__(loader, _options_of(loader))

    @functools.wraps(start_local)
    def start_ours_locally(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        options = _defaults and _options_of(loader)
        matters = options is not None and (
            local.serves_all
            or _changes_batches(options)
            or (options.native and _pipelines.may_be_native(loader.dataset))
        )
        if not matters or type(self) is not torch_internals.StockLocalIterator:
            start_local(self, loader, *args, **kwargs)
            return
        self.__class__ = local.LocalIterator
        self.__init__(loader, options)

    _replace(torch_internals.StockLocalIterator, "__init__", start_ours_locally)
    _replace(StockLoader, "__init__", construct_and_prestart)
    _replace(StockLoader, "multiprocessing_context", ANY_CONTEXT)
    _replace(torch_internals.StockIterator, "__init__", start_ours)
    _undo.append(torch_hooks.on_new_iterator(_report_if_not_ours))
