"""Serves torch's own DataLoader from this runtime."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from spawnloader._compat import fastai_internals, torchdata_internals
from spawnloader._core import errors, patching
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.options import Options
from spawnloader._trainer import early_start
from spawnloader._transfer.code import children

_defaults: Options | None = None
_undo: list[Callable[[], None]] = []


def install(**defaults: Any) -> None:
    """Serves every `torch.utils.data.DataLoader` of this process, including those that frameworks make.

    It also serves fastai's loaders and torchdata's `StatefulDataLoader`. A loader that it cannot serve keeps its stock
    workers, and gives a `CompatibilityWarning`. Children that `multiprocessing` spawns inherit it. Without `device`, it
    does not import torch.

    Args:
        **defaults: Any of the keywords that `spawnloader.DataLoader` adds. They apply to all stock loaders. Another
            call replaces them.

    Raises:
        TypeError: If a keyword is unknown, or its value has the wrong type.
        ValueError: If a value is out of range.

    Examples:
        >>> spawnloader.install(seeding="batch")
        >>> loader = torch.utils.data.DataLoader(dataset, num_workers=8)
    """
    global _defaults
    known = [field.name for field in dataclasses.fields(Options)]
    if unknown := sorted(defaults.keys() - known):
        raise TypeError(f"install() got an unexpected keyword argument {unknown[0]!r}; it takes {', '.join(known)}")
    options = Options(**defaults)
    if options.uploads:
        from spawnloader._cuda import gpu

        gpu.require()
    first, _defaults = _defaults is None, options
    children.set_child_setup(functools.partial(install, **defaults))
    if options.light_hosts and options.reuse_workers and not options.uploads:
        early_start.arrange()
    if first:
        _undo.append(when_imported("torch", _patch))
        _undo.append(when_imported(fastai_internals.MODULE, lambda: _undo.extend(fastai_internals.patch(_warm_up))))
        _undo.append(when_imported(torchdata_internals.MODULE, _patch_torchdata))


def uninstall() -> None:
    """Undoes `install()`. Iterators that exist already carry on. Without `install()`, it does nothing."""
    global _defaults
    _defaults = None
    children.set_child_setup(None)
    while _undo:
        _undo.pop()()


install.__module__ = uninstall.__module__ = "spawnloader"


def _replace(owner: type, name: str, value: Any) -> None:
    _undo.append(patching.replace(owner, name, value))


def _changes_batches(options: Options) -> bool:
    return options.device is not None or options.seeding != "worker"


def _warm_up(loader: Any) -> None:
    from spawnloader._trainer import acquire

    if _defaults is not None:
        acquire.warm_up(loader, _defaults)


def _iterate_torchdata(loader: Any, saved: Any) -> Any:
    from spawnloader._trainer import acquire
    from spawnloader._trainer.torchdata_iterator import TorchdataIterator

    if _defaults is None or not loader.num_workers or not acquire.can_serve(loader):
        return None
    loader.check_worker_number_rationality()
    return TorchdataIterator(loader, _defaults, saved)


def _patch_torchdata() -> None:
    _undo.extend(torchdata_internals.patch(_warm_up, _iterate_torchdata))


def _report_if_not_ours(iterator: Any, loader: Any) -> None:
    from spawnloader._compat import torch_internals
    from spawnloader._trainer import acquire
    from spawnloader._trainer.history import LoaderHistory

    if _defaults is None or isinstance(iterator, torch_internals.Members):
        return
    kind = type(iterator)
    if not loader.num_workers:
        if _changes_batches(_defaults):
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
    from spawnloader._api.loader import ANY_CONTEXT, DataLoader
    from spawnloader._compat import torch_hooks, torch_internals
    from spawnloader._trainer import acquire, iterator, local

    construct = StockLoader.__init__
    start = torch_internals.StockIterator.__init__
    start_local = torch_internals.StockLocalIterator.__init__

    @functools.wraps(construct)
    def construct_and_prestart(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if not isinstance(self, DataLoader):
            _warm_up(self)

    # The iterator's constructor is replaced, because fastai constructs the iterator itself.
    @functools.wraps(start)
    def start_ours(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if _defaults is None or type(self) is not torch_internals.StockIterator or not acquire.can_serve(loader):
            start(self, loader, *args, **kwargs)
            return
        self.__class__ = iterator.Iterator
        self.__init__(loader, Options.of(loader) if isinstance(loader, DataLoader) else _defaults)

    @functools.wraps(start_local)
    def start_ours_locally(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        matters = _defaults is not None and (
            local.serves_all
            or _changes_batches(_defaults)
            or (_defaults.native and _pipelines.may_be_native(loader.dataset))
        )
        if not matters or type(self) is not torch_internals.StockLocalIterator:
            start_local(self, loader, *args, **kwargs)
            return
        self.__class__ = local.LocalIterator
        self.__init__(loader, _defaults)

    _replace(torch_internals.StockLocalIterator, "__init__", start_ours_locally)
    _replace(StockLoader, "__init__", construct_and_prestart)
    _replace(StockLoader, "multiprocessing_context", ANY_CONTEXT)
    _replace(torch_internals.StockIterator, "__init__", start_ours)
    _undo.append(torch_hooks.on_new_iterator(_report_if_not_ours))
