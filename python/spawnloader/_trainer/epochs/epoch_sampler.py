"""Draws an epoch's indices, for a loader that seeds its batches or can be resumed.

The sampler's first step draws from the program's generators, as under stock. Later steps draw from private ones, so
that neither the indices nor the trainer's own numbers depend on how far the workers are ahead.
"""

import collections
import contextlib
import copy
import itertools
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils import data

from spawnloader import _native
from spawnloader._compat import torch_internals
from spawnloader._core import random_state, worker_positions
from spawnloader._core.worker_positions import WorkerPosition, is_stateful

# What the first step starts the global generators from: a seed, their states as text, or None for as they are.
RandomStart = int | dict[str, str] | None
# These have no state, and draw from the global generators only in their first step.
_STOCK = (
    *(data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler),
    *(data.DistributedSampler, range, list, tuple),
)
_STOCK_STEPS_AT_ONCE = 64


class SamplerProgress(NamedTuple):
    """How far an epoch has got."""

    position: int = 0  # All batches before this one have been yielded,
    ahead: tuple[int, ...] = ()  # and so have these.
    fingerprint: int = 0  # The checksum of the indices of the batch before `position`.
    anchor: int = 0  # The number of the batch that the states in `sampler` lead to.
    sampler: dict[str, Any] | None = None  # The states of the sampler and of its iterator, if they have any.
    next_worker: int = 0


class _Step(NamedTuple):
    number: int
    indices: Any
    sampler: dict[str, Any] | None  # The states after this step. None if the sampler ran out: many then reset.


def sampler_of(loader: Any) -> Any:
    sampler = torch_internals.index_sampler(loader)
    return sampler.sampler if type(sampler) is data.BatchSampler else sampler


def generators_of(loader: Any) -> list[torch.Generator]:
    inner = getattr(sampler_of(loader), "sampler", None)
    found = (getattr(owner, "generator", None) for owner in (loader, sampler_of(loader), inner))
    return list({id(each): each for each in found if isinstance(each, torch.Generator)}.values())


def fingerprint(indices: Any) -> int:
    return zlib.crc32(_native.encode_indices(indices) or b"")


class EpochSampler:
    def __init__(
        self,
        loader: Any,
        random_start: RandomStart,
        progress: SamplerProgress,
        positions: list[WorkerPosition],
        saves: bool,
    ) -> None:
        self.positions = positions
        self.finished = False  # Whether the iterator has raised StopIteration.
        self._saves = saves
        self._iterable = torch_internals.is_iterable(loader)
        self._sampler = sampler_of(loader)
        self._is_stock = type(self._sampler) in _STOCK or self._iterable
        self._generators = generators_of(loader)
        outer = torch_internals.index_sampler(loader)
        self._batched = outer is not self._sampler
        self._size: int = outer.batch_size if self._batched else 1
        self._drop_last: bool = self._batched and outer.drop_last
        self._steps: collections.deque[_Step] = collections.deque()
        self._out: dict[int, _Step] = {}
        self._early: dict[int, _Step] = {}
        self._resumed = self._progress = progress
        self._position, self._last, self._next_worker = progress.position, None, progress.next_worker
        self._count = progress.anchor
        self._is_exhausted = self._generators_finished = False
        self._failure: Exception | None = None

        self.generators_at_start = self._generator_states()
        self.random_start = (
            random_state.to_text(random_state.capture()) if random_start is None and saves else random_start
        )
        self.sampler_epoch = getattr(self._sampler, "epoch", None) if hasattr(self._sampler, "set_epoch") else None
        with contextlib.nullcontext() if random_start is None else random_state.preserved():
            if isinstance(random_start, int):
                random_state.seed_all(random_start)
            elif random_start is not None:
                random_state.restore(random_state.from_text(random_start))
            self.seed = random_state.draw_seed(loader.generator)
            self._iterator = self._open(progress.sampler or {})
            self._advance()
        self._shared = self._private = self._generator_states()
        self._private_globals: dict[str, Any] | None = None
        self._skip_to_saved_position()

    def _open(self, states: dict[str, Any]) -> Iterator[Any]:
        if "sampler" in states:
            self._sampler.load_state_dict(copy.deepcopy(states["sampler"]))
        elif self._saves and is_stateful(self._sampler) and self._count == 0:
            self._progress = self._progress._replace(sampler={"sampler": copy.deepcopy(self._sampler.state_dict())})
        iterator = iter(self._sampler)
        if "iterator" in states:
            iterator.load_state_dict(copy.deepcopy(states["iterator"]))
        return iterator  # type: ignore[no-any-return]

    def _generator_states(self) -> list[torch.Tensor]:
        return [generator.get_state() for generator in self._generators]

    def _set_generators(self, states: list[torch.Tensor]) -> None:
        for generator, state in zip(self._generators, states, strict=True):
            generator.set_state(state)

    def _advance(self) -> None:
        for _ in range(_STOCK_STEPS_AT_ONCE if self._is_stock else 1):
            indices = list(itertools.islice(self._iterator, self._size))
            self._is_exhausted = len(indices) < self._size
            if not indices or (self._is_exhausted and self._drop_last):
                return
            states = None
            if self._saves and not (self._is_stock or self._is_exhausted):
                things = {"sampler": self._sampler, "iterator": self._iterator}
                states = {key: copy.deepcopy(each.state_dict()) for key, each in things.items() if is_stateful(each)}
            self._steps.append(_Step(self._count, indices if self._batched else indices[0], states or None))
            self._count += 1
            if self._is_exhausted:
                return

    def _refill(self) -> None:
        if self._steps or self._is_exhausted:
            return
        outer = self._generator_states()
        self._set_generators(self._private)
        with contextlib.nullcontext() if self._is_stock else self._on_private_globals():
            try:
                self._advance()
            except Exception as error:
                self._failure, self._is_exhausted = error, True
            finally:
                self._private = self._generator_states()
                self._set_generators(outer)

    @contextlib.contextmanager
    def _on_private_globals(self) -> Iterator[None]:
        with random_state.preserved():
            if self._private_globals is None:
                random_state.seed_all(random_state.derive(~self.seed, 1))
            else:
                random_state.restore(self._private_globals)
            yield
            self._private_globals = random_state.capture()

    def _pop(self) -> _Step | None:
        self._refill()
        if self._steps:
            return self._steps.popleft()
        if (failure := self._failure) is not None:
            self._failure = None
            raise failure
        return None

    def _skip_to_saved_position(self) -> None:
        progress = self._resumed
        for _ in range(progress.anchor, progress.position):
            step = self._pop()
            if step is None or (
                step.number == progress.position - 1 and fingerprint(step.indices) != progress.fingerprint
            ):
                raise ValueError(
                    f"cannot resume: the sampler ({type(self._sampler).__name__}) does not give the indices that it "
                    "gave before the state was saved. If it keeps its own generator or counts epochs, give it "
                    "state_dict() and load_state_dict()"
                )

    def next(self) -> tuple[int, Any, int] | None:
        """A batch's number, indices and seed."""
        while (step := self._pop()) is not None:
            if step.number in self._resumed.ahead:
                self._early[step.number] = step
                self._close_gaps()
                continue
            if not self._iterable:
                self._out[step.number] = step
            return step.number, step.indices, random_state.derive(self.seed, step.number)
        self._finish_if_complete()
        return None

    def done(self, number: int, worker: int, changes: WorkerPosition | None) -> None:
        """Records that the batch has been yielded, or its error raised."""
        self._next_worker = worker + 1
        if changes:
            self.positions[worker] = worker_positions.advanced(self.positions[worker], changes)
        if not self._iterable:
            self._early[number] = self._out.pop(number)
            self._close_gaps()
            self._finish_if_complete()

    def _close_gaps(self) -> None:
        while (step := self._early.pop(self._position, None)) is not None:
            self._position, self._last = self._position + 1, step.indices
            if step.sampler is not None:
                self._progress = self._progress._replace(anchor=self._position, sampler=step.sampler)

    def _finish_if_complete(self) -> None:
        if not self._out:
            self._refill()
            if self.is_complete:
                self._finish_generators(self._private)

    @property
    def is_complete(self) -> bool:
        """Whether the last batch has been yielded."""
        return self.finished or (self._is_exhausted and not (self._steps or self._out))

    def _finish_generators(self, states: list[torch.Tensor]) -> None:
        """Gives the loader's generators these states, unless the program has used them since the epoch began."""
        if not self._generators_finished and all(map(torch.equal, self._generator_states(), self._shared)):
            self._set_generators(states)
        self._generators_finished = True

    def abandon(self) -> None:
        """Ends the epoch early. The next one neither repeats this one's private draws nor depends on their number."""
        draws_late = not self._is_stock or getattr(self._sampler, "replacement", False)
        seeded = [torch.Generator(each.device).manual_seed(self.seed).get_state() for each in self._generators]
        self._finish_generators(seeded if draws_late else self._shared)

    def progress(self) -> SamplerProgress:
        ahead = {*self._early, *(number for number in self._resumed.ahead if number >= self._position)}
        return self._progress._replace(
            position=self._position,
            ahead=tuple(sorted(ahead)),
            fingerprint=self._resumed.fingerprint if self._last is None else fingerprint(self._last),
            next_worker=self._next_worker,
        )
