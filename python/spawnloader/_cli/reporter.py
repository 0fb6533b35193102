"""Watches every loader of a process, for `run --explain`, `--stats`, `--trace` and `--verify`."""

import dataclasses
import multiprocessing.util
import os
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.utils.data import IterableDataset

from spawnloader._api.loader import CheckingLoader
from spawnloader._compat import fastai_internals, torch_hooks, torch_internals
from spawnloader._core import pools
from spawnloader._core.options import Options
from spawnloader._trainer import acquire, explanation, local
from spawnloader._trainer.checks import verification
from spawnloader._trainer.epochs.history import LoaderHistory
from spawnloader._trainer.iterator import Iterator
from spawnloader._trainer.stats import Stats
from spawnloader._trainer.timing import tracing

_VERIFIED_BATCHES = 2


@dataclasses.dataclass
class _Record:
    """What is reported about one loader. It holds no strong reference, so the loader and its workers can end."""

    name: str
    why_no_figures: str = "it gave no batch"
    running: Callable[[], Stats] | None = None
    latest: Stats | None = None
    earliest: Stats | None = None
    timelines: list[tracing.Timeline] = dataclasses.field(default_factory=list)


class _Stream(IterableDataset[Any]):
    def __init__(self, source: Any) -> None:
        self.source = source

    def __iter__(self) -> Any:
        return iter(self.source)


class _AsOurs:
    """Any loader, with the attributes that `verify()` reads of spawnloader's."""

    def __init__(self, loader: Any, options: Options) -> None:
        self._loader = loader
        vars(self).update(vars(options))
        if fastai_internals.users_loader(loader) is not loader:  # fastai's stand-in is its own stream of batches.
            vars(self).update(dataset=_Stream(loader), batch_size=None, batch_sampler=None, worker_init_fn=None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def _say(text: str) -> None:
    if sys.stderr is not None:
        print(f"spawnloader: {text}", file=sys.stderr, flush=True)


def _why_not_ours(loader: Any) -> str:
    return acquire.why_left_to_stock(loader) or "it does not use torch's own iterator"


def _explanation(iterator: Any, loader: Any) -> str:
    """What follows the loader's title."""
    if type(iterator) is torch_internals.StockLocalIterator:
        return ": left to stock, because num_workers is 0"
    if not isinstance(iterator, Iterator | local.LocalIterator):
        return f": left to stock, because {_why_not_ours(loader)}"
    try:
        result = explanation.explain(loader, iterator.options)
    except Exception as error:  # A report must not end the training, nor hide the error that it is about.
        return f": cannot be explained, because of {error!r}"
    return str(result).removeprefix(result["loader"])


class Reporter:
    def __init__(self, explain: bool, stats: bool, trace: str | None, verify: bool, script_pid: int) -> None:
        self._verify = verify
        self._differing: list[str] = []
        self._explain, self._stats, self._trace, self._script_pid = explain, stats, trace, script_pid
        self._pid, self._is_verifying = 0, False
        self._records: list[_Record] = []
        self._by_loader: dict[int, _Record] = {}

    def watch(self) -> None:
        local.serves_all = self._stats or self._trace is not None
        torch_hooks.on_new_iterator(self._begin_epoch)
        torch_hooks.on_reset(self._begin_epoch)

    def _begin_epoch(self, iterator: Any, loader: Any) -> None:
        if pools.is_host or isinstance(loader, CheckingLoader) or self._is_verifying:
            return
        if self._pid != os.getpid():  # A forked child reports only its own loaders.
            self._pid, self._records, self._by_loader, self._differing = os.getpid(), [], {}, []
            # Unlike atexit, this also runs at the end of a child that multiprocessing forked.
            multiprocessing.util.Finalize(None, self._finish, exitpriority=0)
        if self._verify and not (history := LoaderHistory.of(loader)).is_verified:
            history.is_verified = True
            self._print_verification(iterator, loader)
        if record := self._by_loader.get(id(loader)):
            self._end_epoch(record)
        torch_hooks.after_next_batch(
            iterator, lambda this: self._first_batch(this, loader), lambda this: self._record_of(this, loader)
        )

    def _print_verification(self, iterator: Any, loader: Any) -> None:
        """It runs before the iterator takes its hosts, so that it needs no others."""
        name = acquire.name_of(loader) + ("" if self._pid == self._script_pid else f", in process {self._pid}")
        if (
            not isinstance(iterator, torch_internals.Members)
            and type(iterator) is not torch_internals.StockLocalIterator
        ):
            _say(f"{name}: not verified, because {_why_not_ours(loader)}")
            return
        self._is_verifying = True  # A dataset may iterate loaders of its own.
        try:
            result = verification.verify(
                _AsOurs(loader, getattr(iterator, "options", Options())), _VERIFIED_BATCHES, CheckingLoader
            )
        except Exception as error:  # A report must not end the training.
            _say(f"{name}: not verified, because of {error!r}")
        else:
            _say(f"{name}: {result}")
            self._differing += [] if result else [name]
        finally:
            self._is_verifying = False

    def _record_of(self, iterator: Any, loader: Any) -> _Record:
        """A loader is explained when it first gives a batch or an error: only then is it known what workers did."""
        if (record := self._by_loader.get(id(loader))) is None:
            record = self._by_loader[id(loader)] = _Record(
                f"loader {len(self._records) + 1}, {acquire.name_of(loader)}"
            )
            self._records.append(record)
            weakref.finalize(loader, self._by_loader.pop, id(loader), None).atexit = False
            if self._explain:
                _say(f"{self._title(record)}{_explanation(iterator, loader)}")
        return record

    def _first_batch(self, iterator: Any, loader: Any) -> None:
        record = self._record_of(iterator, loader)
        self._end_epoch(record)  # Two iterators of the loader may have been made before either gave a batch.
        if isinstance(iterator, torch_internals.Members):
            record.running = LoaderHistory.of(loader).stats
        else:
            record.why_no_figures = _why_not_ours(loader)

    def _end_epoch(self, record: _Record) -> None:
        if record.running is not None:
            record.latest, record.running = record.running(), None
            record.earliest = record.earliest or record.latest
            if self._trace is not None:
                record.timelines.append(record.latest._timeline)

    def _title(self, record: _Record) -> str:
        return record.name + ("" if self._pid == self._script_pid else f", in process {self._pid}")

    def _finish(self) -> None:
        for name in self._differing:
            _say(f"{name} gave other batches in a worker than in the trainer: see the start of its first epoch")
        for record in self._records:
            self._end_epoch(record)
            if record.latest is None and (self._stats or self._trace):
                _say(f"{self._title(record)}, has no figures: {record.why_no_figures}")
            elif self._stats:
                _say(f"{self._title(record)}, in its latest epoch\n{record.latest}")
                if record.earliest and record.earliest is not record.latest:
                    _say(f"in its first epoch, the first batch took {record.earliest['first_batch_seconds']:.3f} s")
        if self._trace is not None and self._records:
            path = Path(self._trace)
            if self._pid != self._script_pid:
                path = path.with_suffix(f".{self._pid}{path.suffix}")
            tracing.write(path, {record.name: record.timelines for record in self._records})
            _say(f"wrote the timeline to {path}")
