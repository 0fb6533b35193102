"""Serves torch's own DataLoader from this runtime."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from spawnloader import _children
from spawnloader._imports import when_imported
from spawnloader._trainer.options import Options

_defaults: Options | None = None
_undo: list[Callable[[], None]] = []


def install(**defaults: Any) -> None:
    """Serves every `torch.utils.data.DataLoader` of this process, including those that frameworks make.

    The keywords are those that `spawnloader.DataLoader` adds, and apply to all such loaders. Calling it again replaces
    them. Without `device`, it does not import torch. Children that `multiprocessing` spawns inherit it.
    """
    global _defaults
    known = [field.name for field in dataclasses.fields(Options)]
    if unknown := sorted(defaults.keys() - known):
        raise TypeError(f"install() got an unexpected keyword argument {unknown[0]!r}; it takes {', '.join(known)}")
    first, _defaults = _defaults is None, Options(**defaults)
    _children.pass_on(functools.partial(install, **defaults))
    if first:
        _undo.append(when_imported("torch", _patch))


def uninstall() -> None:
    """Undoes `install()`. Iterators that exist already carry on."""
    global _defaults
    _defaults = None
    _children.pass_on(None)
    while _undo:
        _undo.pop()()


def _replace(owner: type, name: str, value: Any) -> None:
    original = vars(owner)[name]
    setattr(owner, name, value)

    def restore() -> None:
        # If someone has wrapped ours since, it stays in their chain and passes calls through.
        if vars(owner)[name] is value:
            setattr(owner, name, original)

    _undo.append(restore)


def _patch() -> None:
    from torch.utils.data import DataLoader as StockLoader

    from spawnloader import _loader, _torch
    from spawnloader._trainer import hiring, iterator, local

    construct = StockLoader.__init__
    start = _torch.StockIterator.__init__
    start_local = _torch.StockLocalIterator.__init__

    @functools.wraps(construct)
    def construct_and_warm_up(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if _defaults is not None and not isinstance(self, _loader.DataLoader):
            hiring.warm_up(self, _defaults)

    # The iterator is the place to step in, because fastai constructs one itself.
    @functools.wraps(start)
    def start_ours(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        if _defaults is None or type(self) is not _torch.StockIterator or not hiring.can_serve(loader):
            start(self, loader, *args, **kwargs)
            return
        self.__class__ = iterator.Iterator
        self.__init__(loader, Options.of(loader) if isinstance(loader, _loader.DataLoader) else _defaults)

    @functools.wraps(start_local)
    def start_ours_locally(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        matters = _defaults is not None and (_defaults.device is not None or _defaults.seeding != "worker")
        if not matters or type(self) is not _torch.StockLocalIterator:
            start_local(self, loader, *args, **kwargs)
            return
        self.__class__ = local.LocalIterator
        self.__init__(loader, _defaults)

    _replace(_torch.StockLocalIterator, "__init__", start_ours_locally)
    _replace(StockLoader, "__init__", construct_and_warm_up)
    _replace(StockLoader, "multiprocessing_context", _loader.ANY_CONTEXT)
    _replace(_torch.StockIterator, "__init__", start_ours)
