"""`DataLoader` and `StatefulDataLoader`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from torch.utils import data

from spawnloader._compat import torch_internals
from spawnloader._core.options import Options
from spawnloader._trainer import acquire
from spawnloader._trainer.epochs import saved_state
from spawnloader._trainer.epochs.history import LoaderHistory
from spawnloader._trainer.hosts import scaling
from spawnloader._trainer.iterator import Iterator
from spawnloader._trainer.local import LocalIterator
from spawnloader._trainer.stats import make_stats

if TYPE_CHECKING:
    from typing_extensions import Self

    from spawnloader._trainer.checks.verification import Verification

_T_co = TypeVar("_T_co", covariant=True)
_STOCK_CONTEXT: Any = vars(data.DataLoader)["multiprocessing_context"]


def _set_context(loader: Any, context: Any) -> None:
    _STOCK_CONTEXT.fset(loader, acquire.context_for(context))


ANY_CONTEXT = property(_STOCK_CONTEXT.fget, _set_context)


class DataLoader(data.DataLoader[_T_co]):
    """torch's DataLoader on spawnloader's workers. It needs no main guard, and lambdas and local classes are fine.

    It takes all of torch's arguments, and these:

    Args:
        num_workers: As in torch, or "auto". That adds workers while the trainer waits and cores and memory allow, and
            lets idle ones go. It implies `seeding="batch"`. An iterable dataset gets one worker.
        device: Batches arrive on this device. For CUDA they are uploaded ahead, and are safe on the current stream.
        seeding: With "batch", torch, NumPy and `random` are seeded for each batch. A map-style dataset then gives the
            same bytes with any number of workers, and batches go to whichever worker is free. "worker" is as in torch.
        max_restarts: How many dead workers are replaced in each epoch, before `WorkerDied` is raised.
        max_shared_bytes: A limit on the shared memory of batches that are being made or are waiting. It delays
            workers and changes no result. Batches that you hold do not count, and the next batch is always made.
        reuse_workers: Whether a process that has served one iterator may be reset to serve another. With False, every
            iterator gets new processes.
        native: Whether torchvision's datasets and transforms may run in C++. The results are the same either way.
        light_hosts: Whether workers import packages and fetch a large model's weights only when they use them.
            The results are the same either way.
        cache_bytes: How much memory the cache of decoded images may take. None is a quarter of the free memory, and 0
            turns the cache off. The results are the same with any value.

    Raises:
        TypeError: If one of these has the wrong type.
        ValueError: If one is out of range, or they cannot be combined with this dataset or context.

    Examples:
        >>> with DataLoader(dataset, batch_size=64, num_workers=8, collate_fn=lambda samples: samples) as loader:
        ...     for batch in loader:
        ...         pass
    """

    __module__ = "spawnloader"
    native = light_hosts = True  # A loader that an earlier release pickled lacks the attributes.
    cache_bytes: int | None = None

    # The arguments are spelled out, because Lightning rebuilds a loader from the names in this signature.
    def __init__(
        self,
        dataset: data.Dataset[_T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int | Literal["auto"] = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: Any = None,
        seeding: Literal["worker", "batch"] = "worker",
        max_restarts: int = 0,
        max_shared_bytes: int | None = None,
        reuse_workers: bool = True,
        native: bool = True,
        light_hosts: bool = True,
        cache_bytes: int | None = None,
    ) -> None:
        if isinstance(num_workers, str):
            if num_workers != "auto":
                raise ValueError(f'num_workers must be a whole number or "auto", but got {num_workers!r}')
            is_iterable = isinstance(dataset, data.IterableDataset)
            num_workers, seeding = scaling.most_workers(is_iterable), seeding if is_iterable else "batch"
        self.device = device
        self.seeding = seeding
        self.max_restarts = max_restarts
        self.max_shared_bytes = max_shared_bytes
        self.reuse_workers = reuse_workers
        self.native = native
        self.light_hosts = light_hosts
        self.cache_bytes = cache_bytes
        Options.of(self)  # It raises for a wrong value.
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
        )
        self.in_order = in_order
        acquire.warm_up(self, Options.of(self))  # `run` may have changed them.

    multiprocessing_context = ANY_CONTEXT

    def _get_iterator(self) -> Any:
        options = Options.of(self)
        if self.num_workers == 0:
            return LocalIterator(self, options)
        if not acquire.can_serve(self):
            acquire.check(self, options)
            acquire.report_left_to_stock(self)
            return super()._get_iterator()
        self.check_worker_number_rationality()
        return Iterator(self, options)

    def stats(self) -> dict[str, Any]:
        """Returns where the latest epoch's time went, with advice.

        Returns:
            A dict that prints as a table. Its method `save_trace(path)` writes the epoch's timeline.

        Examples:
            >>> print(loader.stats())
            >>> loader.stats()["waited_seconds"]
        """
        return (LoaderHistory.of(self).stats or make_stats)()

    def explain(self) -> dict[str, Any]:
        """Prints how the dataset reaches a worker, and returns the same as a dict.

        That is who serves the loader; what is pickled, shared, reopened, left behind or served by the trainer; which
        settings travel; which statements run again; what hosts import; and which steps run in C++. If the loader has
        not been iterated, one worker loads the dataset for this. No sample is read.

        Examples:
            >>> [item["path"] for item in loader.explain()["items"] if item["how"] == "reopened"]
            ['dataset.file']
        """
        from spawnloader._trainer import explanation

        print(result := explanation.explain(self, Options.of(self)))
        return result

    def verify(self, batches: int = 2) -> "Verification":
        """Loads the same batches in this process and in a worker, with the same seeds, and compares them.

        It prints the result. The generators, the sampler and the dataset's attributes are left as they were.

        Args:
            batches: How many batches to compare.

        Returns:
            An object that is true if all are equal. Otherwise its `batch`, `sample` and `field` name the first
            difference.

        Examples:
            >>> assert loader.verify()
            2 batches are the same in the trainer and in a worker.
        """
        from spawnloader._trainer.checks import verification

        print(result := verification.verify(self, batches, CheckingLoader))
        return result

    def close(self) -> None:
        """Ends this loader's iterators, and waits until their workers have dropped the dataset.

        Batches stay valid, and the loader can be iterated again.
        """
        history = LoaderHistory.of(self)
        for iterator in list(history.iterators):
            iterator.close()
        history.snapshots = None
        torch_internals.new_iterator_next_time(self)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class CheckingLoader(DataLoader[_T_co]):
    """One of the loaders that `verify()` compares. Neither `install()` nor `run` changes it, or reports on it."""


class StatefulDataLoader(DataLoader[_T_co]):
    """A DataLoader that can be saved at any batch, and resumed in another process.

    It follows torchdata's protocol: `state_dict()` and `load_state_dict()` are honoured on the sampler, the dataset and
    their iterators. Its first epoch is torch's. Later ones follow from the first, not from torch's global generator.

    Examples:
        >>> loader = StatefulDataLoader(dataset, batch_size=64, shuffle=True, num_workers=8)
        >>> torch.save(loader.state_dict(), "loader.pt")
        >>> loader.load_state_dict(torch.load("loader.pt"))
    """

    __module__ = "spawnloader"
    _saves_state = True

    def state_dict(self) -> dict[str, Any]:
        """Returns the position of the latest iterator. The result loads under `torch.load(weights_only=True)`."""
        return saved_state.save(self)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Makes the next iterator resume from a saved state, and ends the iterators that exist.

        Args:
            state_dict: What `state_dict()` returned, in this process or another.

        Raises:
            ValueError: If the state is damaged, of a newer version, or of a loader that differs in a way that matters.
        """
        saved_state.load(self, state_dict)
