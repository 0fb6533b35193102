"""Saves and loads `StatefulDataLoader.state_dict()`, whose format docs/guide.md describes.

Every key here, and every key of a worker's position, is part of the stored format: changing one needs a new version.
"""

import copy
import json
import warnings
import weakref
import zlib
from collections.abc import Mapping, Sized
from typing import Any

from torch.utils import data

from spawnloader._compat import lightning_internals, torch_internals
from spawnloader._core import random_state, worker_positions
from spawnloader._trainer.epochs.epoch_sampler import EpochSampler, SamplerProgress, generators_of, sampler_of
from spawnloader._trainer.epochs.history import LoaderHistory

VERSION = 1
# By id, the loaders whose loaded state was saved on an epoch's last batch, before the loop had ended.
_on_last_batch: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _describe(loader: Any) -> dict[str, Any]:
    iterable = torch_internals.is_iterable(loader)
    sampler = torch_internals.index_sampler(loader)
    return {
        "kind of dataset": "iterable" if iterable else "map-style",
        "dataset length": None if iterable else _length(loader.dataset),
        "batch size": getattr(sampler, "batch_size", None) and int(sampler.batch_size),
        "drop_last": bool(getattr(sampler, "drop_last", False)),
        "sampler length": _length(sampler.sampler)
        if type(sampler) is data.BatchSampler and not worker_positions.is_stateful(sampler.sampler)
        else None,
        "seeding": loader.seeding,
        "number of generators": len(generators_of(loader)),
    }


def _length(thing: Any) -> int | None:
    try:
        return len(thing) if isinstance(thing, Sized) else None
    except (TypeError, NotImplementedError):
        return None


def _checksum(state: Mapping[str, Any]) -> int:
    """The checksum covers everything but the contents of the user's own states, which may be anything."""

    def outline(position: Mapping[str, Any]) -> Any:
        parts = {
            key: None if key in (*worker_positions.STATES, "sampler") else value for key, value in position.items()
        }
        return parts | ({"before": outline(position["before"])} if "before" in position else {})

    own = {key: value for key, value in state.items() if key != "checksum"}
    own |= {"sampler": outline(state["sampler"]), "workers": [outline(position) for position in state["workers"]]}
    return zlib.crc32(json.dumps(own, sort_keys=True).encode())


def _generators_as_text(loader: Any) -> list[str]:
    return [random_state.torch_state_to_text(each.get_state()) for each in generators_of(loader)]


def _set_generators(loader: Any, texts: list[str]) -> None:
    for generator, text in zip(generators_of(loader), texts, strict=True):
        generator.set_state(random_state.torch_state_from_text(text))


def save(loader: Any) -> dict[str, Any]:
    history = LoaderHistory.of(loader)
    if history.loaded is not None:
        return copy.deepcopy(history.loaded)
    if epoch := history.epoch:
        progress, random_start, positions = epoch.progress(), epoch.random_start, epoch.positions
        generators = [random_state.torch_state_to_text(each) for each in epoch.generators_at_start]
    else:
        # The first epoch is settled now, so that it is the same whether or not the program stops here.
        history.random_start = random_start = history.random_start or random_state.to_text(random_state.capture())
        sampler = sampler_of(loader)
        progress = SamplerProgress(
            sampler={"sampler": sampler.state_dict()} if worker_positions.is_stateful(sampler) else None
        )
        positions, generators = [{} for _ in range(max(loader.num_workers, 1))], _generators_as_text(loader)
    following = {"random": history.random_start, "generators": _generators_as_text(loader)}
    state = {
        "version": VERSION,
        "loader": _describe(loader),
        "num_workers": int(loader.num_workers),
        "epoch": max(history.epochs - 1, 0),
        "random": random_start,
        "generators": generators,
        "sampler_epoch": epoch.sampler_epoch if epoch and type(epoch.sampler_epoch) is int else None,
        "position": progress.position,
        "fingerprint": progress.fingerprint,
        "anchor": progress.anchor,
        "next_worker": progress.next_worker,
        "ahead": list(progress.ahead),
        "sampler": progress.sampler or {},
        "workers": positions,
        "next_epoch": following if epoch and epoch.is_complete else None,
        "finished": bool(epoch and epoch.finished),
    }
    return copy.deepcopy(state) | {"checksum": _checksum(state)}


def _check(loader: Any, state: Any) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(f"a loader's state is a dict, but got {type(state).__name__}")
    version = state.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("this state has no valid version: it is damaged, or not from spawnloader.StatefulDataLoader")
    if version > VERSION:
        raise ValueError(f"this state has version {version}, newer than {VERSION}: upgrade spawnloader to load it")
    try:
        intact = state["checksum"] == _checksum(state)
    except (KeyError, TypeError, AttributeError, ValueError):
        intact = False
    if not intact:
        raise ValueError("this state is damaged: its checksum does not match its contents")
    for name, own in _describe(loader).items():
        if state["loader"][name] != own:
            raise ValueError(f"this state is of a loader with another {name}: {state['loader'][name]!r}, not {own!r}")
    if state["num_workers"] != loader.num_workers and _depends_on_workers(state, loader):
        raise ValueError(
            f"this state is of a loader with num_workers={state['num_workers']}, not {loader.num_workers}. That may "
            'change only with seeding="batch", for a map-style dataset that has no state of its own'
        )
    if "sampler" in state["sampler"] and not worker_positions.is_stateful(sampler_of(loader)):
        raise ValueError("this state holds a sampler's state, and this loader's sampler has no load_state_dict()")
    if any("dataset" in position for position in state["workers"]) and not worker_positions.is_stateful(loader.dataset):
        raise ValueError("this state holds a dataset's state, and this loader's dataset has no load_state_dict()")


def _depends_on_workers(state: Mapping[str, Any], loader: Any) -> bool:
    iterable = torch_internals.is_iterable(loader)
    return iterable or loader.seeding != "batch" or any(state["workers"])


def load(loader: Any, given: Any) -> None:
    """Changes nothing if the state is refused."""
    _check(loader, given)
    state = copy.deepcopy(dict(given))
    loader.close()
    history = LoaderHistory.of(loader)
    history.epoch, history.resume, history.loaded, history.epochs = None, None, state, state["epoch"]
    _on_last_batch.pop(id(loader), None)
    if state["next_epoch"] is not None:
        if state["finished"]:
            _go_to_next_epoch(loader, state)
            return
        _on_last_batch[id(loader)] = loader
        lightning_internals.before_each_epoch(_skip_empty_rests)
    history.resume = lambda loader: _reopen(loader, state)
    if any(
        position.get("count") and not (position.get("ended") or worker_positions.has_state(position))
        for position in state["workers"]
    ):
        warnings.warn(
            "the iterable dataset has no state_dict(), so resuming reads it again up to the saved place", stacklevel=3
        )


def _skip_empty_rests() -> None:
    """Lightning ends an epoch at its last batch without asking for more, and would take an empty rest for the next."""
    while _on_last_batch:
        _, loader = _on_last_batch.popitem()
        if (state := LoaderHistory.of(loader).loaded) is not None:
            _go_to_next_epoch(loader, state)


def _go_to_next_epoch(loader: Any, state: Mapping[str, Any]) -> None:
    if state["sampler"]:  # A sampler with a state must pass the end of its epoch, as it did in the saved run.
        epoch = _reopen(loader, state)
        while epoch.next() is not None:
            pass
    history, following = LoaderHistory.of(loader), state["next_epoch"]
    _set_generators(loader, following["generators"])
    history.random_start, history.carried_positions = following["random"], state["workers"]
    history.resume, history.epochs = None, state["epoch"] + 1


def _reopen(loader: Any, state: Mapping[str, Any]) -> EpochSampler:
    _set_generators(loader, state["generators"])
    sampler = sampler_of(loader)
    if state["sampler_epoch"] is not None and hasattr(sampler, "set_epoch"):
        sampler.set_epoch(state["sampler_epoch"])
    progress = SamplerProgress(
        position=state["position"],
        ahead=state["ahead"],
        fingerprint=state["fingerprint"],
        anchor=state["anchor"],
        sampler=state["sampler"] or None,
        next_worker=state["next_worker"],
    )
    count = max(loader.num_workers, 1)
    positions = copy.deepcopy(state["workers"]) if len(state["workers"]) == count else [{} for _ in range(count)]
    return EpochSampler(loader, state["random"], progress, positions, saves=True)
