"""Decides which loaders this runtime serves, and starts hosts for them."""

import contextlib
import multiprocessing.context
import sys
import weakref
from typing import Any

import torch

from spawnloader import _native, _pipelines
from spawnloader._compat import fastai_internals, pyinstaller, torch_internals
from spawnloader._core import errors, pools, worker_positions
from spawnloader._core.options import Options, saves_state
from spawnloader._cuda import gpu
from spawnloader._trainer.epochs.history import LoaderHistory
from spawnloader._trainer.group.cpp_protocol import needs_no_python
from spawnloader._trainer.hosts import early_start, launch, preload
from spawnloader._trainer.hosts.scaling import AutoWorkers, Scaling

# Keyed by the loader's id, because a subclass need not be hashable, and an attribute would be pickled with the loader.
_prestarts: dict[int, _native.Prestart | None] = {}


def _obstacle(loader: Any) -> str:
    context = loader.multiprocessing_context
    # fastai gives the module itself, which stands for the default context.
    is_default = any(context is each for each in (None, multiprocessing, torch.multiprocessing))
    if not is_default and type(context).__module__ != multiprocessing.context.__name__:
        return f"its multiprocessing_context is a {type(context).__name__}, which may start threads or anything else"
    if getattr(sys, "frozen", False) and not pyinstaller.can_host:
        return "the program is frozen without spawnloader's PyInstaller hook, so it cannot start a host"
    return ""


def can_serve(loader: Any) -> bool:
    return not _obstacle(loader)


def why_left_to_stock(loader: Any) -> str:
    """Empty if our hosts serve the loader. That it has an iterator of its own is known once it has been iterated."""
    return (_obstacle(loader) if loader.num_workers else "") or LoaderHistory.of(loader).own_iterator


def name_of(loader: Any) -> str:
    loader = fastai_internals.users_loader(loader)
    return f"{type(loader).__name__} over {type(loader.dataset).__name__}"


def report_left_to_stock(loader: Any) -> None:
    errors.warn_once(f"a {name_of(loader)} is left to stock workers, because {why_left_to_stock(loader)}")


def context_for(context: Any) -> Any:
    """Hosts serve every standard start method alike, so a script may ask for one that this system lacks."""
    lacking = context in ("fork", "forkserver") and context not in torch.multiprocessing.get_all_start_methods()
    return "spawn" if lacking else context


def check(loader: Any, options: Options) -> None:
    """Raises for a combination of options that cannot be served correctly."""
    if options.uploads:
        gpu.require()
    if not loader.num_workers:
        return
    stateless = torch_internals.is_iterable(loader) and not worker_positions.is_stateful(loader.dataset)
    if options.max_restarts and stateless:
        raise ValueError(
            "max_restarts needs an iterable dataset to have state_dict() and load_state_dict(): without them a new "
            "worker cannot know where the dead one was"
        )
    changes_results = options.device is not None or options.seeding != "worker" or saves_state(loader)
    if changes_results and not can_serve(loader):
        raise ValueError(
            "device, seeding and StatefulDataLoader need spawnloader's workers, which cannot serve a custom "
            "multiprocessing_context or a program frozen without PyInstaller: leave them out, or use num_workers=0"
        )


def requirements_of(loader: Any, options: Options) -> _native.HostRequirements:
    modules = _modules_to_preload(loader, options)
    return launch.requirements(options.reuse_workers, needs_no_python(loader), modules, bool(loader.persistent_workers))


def _modules_to_preload(loader: Any, options: Options) -> list[str]:
    if needs_no_python(loader):
        return []
    history = LoaderHistory.of(loader)
    if history.preload is None:
        history.preload = preload.for_objects(loader.dataset, loader.collate_fn) if options.light_hosts else ["torch"]
        may_stand_alone = (
            options.light_hosts and options.native and loader.worker_init_fn is None and not saves_state(loader)
        )
        if history.preload and may_stand_alone and _pipelines.standalone(loader.dataset, loader.collate_fn):
            history.preload = []
        if early_start.is_learning() and options.light_hosts:
            history.signature = preload.signature_of(loader.dataset, loader.collate_fn, loader.worker_init_fn, options)
            history.preload = early_start.packages_for(history.signature, history.preload)
    return history.preload


def scaling_of(loader: Any, options: Options) -> Scaling | None:
    """None unless the number of workers is chosen at run time."""
    if type(loader.num_workers) is not AutoWorkers or options.seeding != "batch" or torch_internals.is_iterable(loader):
        return None
    history = LoaderHistory.of(loader)
    history.scaling = history.scaling or Scaling(loader.num_workers)
    return history.scaling


def _workers_at_first(loader: Any, options: Options) -> int:
    return scaling.active if (scaling := scaling_of(loader, options)) else int(loader.num_workers)


def _prestart(loader: Any, options: Options, requirements: _native.HostRequirements) -> None:
    """Keeps hosts ready for the loader's next iterator, within the cores and the free memory, until it is dropped."""
    modules = _modules_to_preload(loader, options)
    is_light = "torch" not in modules
    prestart = _native.Prestart(pools.pool(options.uploads), requirements, _workers_at_first(loader, options), is_light)
    early_start.hand_over(modules)
    if id(loader) not in _prestarts:
        weakref.finalize(loader, _prestarts.pop, id(loader), None).atexit = False
    _prestarts[id(loader)] = prestart


def reserve(loader: Any, options: Options) -> _native.HostRequirements:
    """Starts the first hosts of an iterator of this loader. Its group starts the rest, as these become ready."""
    requirements = requirements_of(loader, options)
    pools.pool(options.uploads).reserve(requirements, _workers_at_first(loader, options))
    _prestart(loader, options, requirements)  # The loader may have changed since it was constructed, or be a copy.
    return requirements


def note_hosts_taken(loader: Any) -> None:
    """Call once the loader's iterator has its group."""
    if loader.persistent_workers:
        _prestarts[id(loader)] = None  # Its later epochs need no other hosts.


def note_first_batch(history: LoaderHistory, options: Options, workers: int, is_persistent: bool) -> None:
    """The iterator's hosts have done their imports."""
    if history.hosts is not None:
        early_start.note_first_batch(history.signature, 1 if history.scaling else workers, history.hosts.fullest)
    if is_persistent:  # They are taken for good, so other loaders may need more.
        pools.pool(options.uploads).replenish()


def warm_up(loader: Any, options: Options) -> None:
    check(loader, options)
    # In a host, loaders are constructed by scripts that run there only for their definitions.
    if (
        type(loader.num_workers) in (int, AutoWorkers)
        and loader.num_workers > 0
        and can_serve(loader)
        and not pools.is_host
    ):
        with contextlib.suppress(OSError, MemoryError):  # Iterating will try again, and report it.
            _prestart(loader, options, requirements_of(loader, options))
