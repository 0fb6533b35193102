"""The DataLoader class."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from torch.utils import data

from spawnloader import _iterator
from spawnloader._options import Options

if TYPE_CHECKING:
    from typing_extensions import Self

_T_co = TypeVar("_T_co", covariant=True)
_STOCK_CONTEXT: Any = vars(data.DataLoader)["multiprocessing_context"]


def _set_context(loader: Any, context: Any) -> None:
    _STOCK_CONTEXT.fset(loader, _iterator.context_for(context))


ANY_CONTEXT = property(_STOCK_CONTEXT.fget, _set_context)


class DataLoader(data.DataLoader[_T_co]):
    """torch's DataLoader on spawnloader's workers. It needs no main guard, and lambdas and local classes are fine.

    It takes all of torch's arguments, and these:

    Args:
        max_shared_bytes: A limit on the shared memory of batches that are being made or are waiting. It delays
            workers and changes no result. Batches that you hold do not count, and the next batch is always made.
        reuse_workers: Whether a process that has served one iterator may be reset to serve another. With False, every
            iterator gets new processes.
    """

    __module__ = "spawnloader"

    # Spelled out, because Lightning rebuilds a loader from the names in this signature.
    def __init__(
        self,
        dataset: data.Dataset[_T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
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
        max_shared_bytes: int | None = None,
        reuse_workers: bool = True,
    ) -> None:
        self.max_shared_bytes = max_shared_bytes
        self.reuse_workers = reuse_workers
        options = Options.of(self)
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
        _iterator.warm_up(self, options)

    multiprocessing_context = ANY_CONTEXT

    def _get_iterator(self) -> Any:
        if self.num_workers == 0 or not _iterator.can_serve(self):
            return super()._get_iterator()
        self.check_worker_number_rationality()
        return _iterator.Iterator(self, Options.of(self))

    def close(self) -> None:
        """Ends this loader's iterators, and waits until their workers have dropped the dataset.

        Batches stay valid, and the loader can be iterated again.
        """
        _iterator.close_iterators(self)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
