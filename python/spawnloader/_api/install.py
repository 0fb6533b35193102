"""Serves torch's own DataLoader from this runtime."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from spawnloader._core.import_hooks import when_imported
from spawnloader._core.options import Options
from spawnloader._transfer import children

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
    options = Options(**defaults)
    if options.uploads:
        from spawnloader._cuda import gpu

        gpu.require()
    first, _defaults = _defaults is None, options
    children.set_child_setup(functools.partial(install, **defaults))
    if first:
        _undo.append(when_imported("torch", _patch))


def uninstall() -> None:
    """Undoes `install()`. Iterators that exist already carry on."""
    global _defaults
    _defaults = None
    children.set_child_setup(None)
    while _undo:
        _undo.pop()()


install.__module__ = uninstall.__module__ = "spawnloader"


def _replace(owner: type, name: str, value: Any) -> None:
    original = vars(owner)[name]
    setattr(owner, name, value)

    def restore() -> None:
        # If someone has wrapped ours since, ours stays under their wrapper and passes calls through.
        if vars(owner)[name] is value:
            setattr(owner, name, original)

    _undo.append(restore)


def _patch() -> None:
    from torch.utils.data import DataLoader as StockLoader

    from spawnloader._api.loader import ANY_CONTEXT, DataLoader
    from spawnloader._compat import torch_internals
    from spawnloader._trainer import acquire, iterator, local

    construct = StockLoader.__init__
    start = torch_internals.StockIterator.__init__
    start_local = torch_internals.StockLocalIterator.__init__

    @functools.wraps(construct)
    def construct_and_prestart(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        if _defaults is not None and not isinstance(self, DataLoader):
            acquire.warm_up(self, _defaults)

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
        matters = _defaults is not None and (_defaults.device is not None or _defaults.seeding != "worker")
        if not matters or type(self) is not torch_internals.StockLocalIterator:
            start_local(self, loader, *args, **kwargs)
            return
        self.__class__ = local.LocalIterator
        self.__init__(loader, _defaults)

    _replace(torch_internals.StockLocalIterator, "__init__", start_ours_locally)
    _replace(StockLoader, "__init__", construct_and_prestart)
    _replace(StockLoader, "multiprocessing_context", ANY_CONTEXT)
    _replace(torch_internals.StockIterator, "__init__", start_ours)
