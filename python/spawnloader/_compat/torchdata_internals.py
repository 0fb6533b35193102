"""Every private name of torchdata that spawnloader uses, and the format of its loader's state."""

import functools
import itertools
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from spawnloader._core import patching
from spawnloader._core.worker_positions import WorkerPosition

MODULE = "torchdata.stateful_dataloader.stateful_dataloader"
# A saved state outlives the program, so only a release whose format the tests compare with ours is served.
_KNOWN = "0.11"


def patch(on_new_loader: Callable[[Any], None], iterate: Callable[[Any, Any], Any]) -> list[Callable[[], None]]:
    """Call once MODULE has been imported. Returns the functions that undo it.

    `iterate` takes a loader and the state to resume from, and returns an iterator, or None for torchdata's own.
    """
    if why_unknown():
        return []
    kind = sys.modules[MODULE].StatefulDataLoader
    construct, get_iterator = kind.__init__, kind._get_iterator

    @functools.wraps(construct)
    def construct_and_tell(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        on_new_loader(self)

    @functools.wraps(get_iterator)
    def get_ours(self: Any) -> Any:
        self._iterator = None  # The caller is about to replace it. Dropped first, its hosts can serve the next one.
        if (iterator := iterate(self, self.next_iter_state)) is None:
            return get_iterator(self)
        self.next_iter_state = None
        return iterator

    return [patching.replace(kind, "__init__", construct_and_tell), patching.replace(kind, "_get_iterator", get_ours)]


def why_unknown() -> str:
    version = str(getattr(sys.modules["torchdata"], "__version__", "of an unknown version"))
    return "" if version.startswith(f"{_KNOWN}.") else f"torchdata {version} may save states unlike {_KNOWN}'s"


def is_its_iterator(iterator: Any) -> bool:
    return type(iterator).__module__ == MODULE


def _is_stateful(thing: Any) -> bool:
    return isinstance(thing, sys.modules[MODULE].Stateful)


def save_sampler(iterator: Any, drawn: int) -> dict[str, Any]:
    """The trainer's part of a snapshot, after the iterator's sampler has given `drawn` batches."""
    return {
        "_num_workers": iterator._num_workers,
        "_sampler_iter_state": iterator._sampler_iter.state_dict() if _is_stateful(iterator._sampler_iter) else None,
        "_index_sampler_state": iterator._index_sampler.state_dict() if _is_stateful(iterator._index_sampler) else None,
        "_sampler_iter_yielded": drawn,
        "_IterableDataset_len_called": iterator._IterableDataset_len_called,
        "_shared_seed": iterator._shared_seed,
        "_base_seed": iterator._base_seed,
    }


def load_sampler(iterator: Any, saved: Mapping[str, Any], is_iterable: bool) -> int:
    """Undoes `save_sampler`, and returns its `drawn`."""
    sampler, drawn = iterator._index_sampler, int(saved["_sampler_iter_yielded"])
    if _is_stateful(sampler) or _is_stateful(iterator._sampler_iter):
        if _is_stateful(sampler):
            sampler.load_state_dict(saved["_index_sampler_state"])
        iterator._sampler_iter = iter(sampler)
        if saved["_sampler_iter_state"] is not None and _is_stateful(iterator._sampler_iter):
            iterator._sampler_iter.load_state_dict(saved["_sampler_iter_state"])
    elif not is_iterable:
        iterator._sampler_iter = itertools.islice(sampler, drawn, None)
    for name in ("_IterableDataset_len_called", "_shared_seed", "_base_seed"):
        setattr(iterator, name, saved[name])
    return drawn


class Snapshot(NamedTuple):
    step: int  # The number of batches that had been yielded.
    last_worker: int
    sampler: dict[str, Any]
    workers: list[WorkerPosition | None]  # None stands for a worker that has not started.


class State(NamedTuple):
    snapshot: Snapshot
    steps_since: int
    finished: bool


def write_state(state: State, is_iterable: bool) -> dict[str, Any]:
    def worker(number: int, position: WorkerPosition | None) -> dict[str, Any] | None:
        if position is None:
            return None
        fetcher = {"fetcher_ended": position.get("ended", False), "dataset_iter_state": position.get("iterator")}
        return {
            "worker_id": number,
            "dataset_state": position.get("dataset"),
            "fetcher_state": fetcher if is_iterable else None,
        }

    snapshot = state.snapshot
    return {
        "_snapshot": {
            "_snapshot_step": snapshot.step,
            "_last_yielded_worker_id": snapshot.last_worker,
            "_main_snapshot": snapshot.sampler,
            "_worker_snapshots": {f"worker_{n}": worker(n, each) for n, each in enumerate(snapshot.workers)},
        },
        "_steps_since_snapshot": state.steps_since,
        "_iterator_finished": state.finished,
    }


def read_state(given: Any, workers: int) -> State:
    def position(saved: Any) -> WorkerPosition | None:
        if saved is None:
            return None
        # As in torchdata, a worker that had run out asks its dataset again.
        iterator = (saved["fetcher_state"] or {}).get("dataset_iter_state")
        states = {"dataset": saved["dataset_state"], "iterator": iterator}
        return {key: each for key, each in states.items() if each is not None}

    try:
        saved = given["_snapshot"]
        sampler, positions = saved["_main_snapshot"], saved.get("_worker_snapshots", {})
        if (count := sampler["_num_workers"]) != workers:
            raise ValueError(f"this state is of a loader with num_workers={count}, not {workers}")
        snapshot = Snapshot(
            saved["_snapshot_step"],
            saved["_last_yielded_worker_id"],
            sampler,
            [position(positions.get(f"worker_{number}")) for number in range(workers)],
        )
        return State(snapshot, given["_steps_since_snapshot"], given["_iterator_finished"])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"this state is damaged, or is not from a torchdata StatefulDataLoader with workers ({error!r})"
        ) from error
