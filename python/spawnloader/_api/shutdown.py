"""`spawnloader.shutdown()`."""

from spawnloader._core import pools
from spawnloader._pipelines.cache import owner


def shutdown() -> None:
    """Ends the warm hosts and frees idle shared memory and the cache of decoded images now.

    Iterators that are still open keep their workers, batches stay valid, and the next loader starts new hosts.

    Examples:
        >>> spawnloader.shutdown()  # Training is over, and the rest of the script needs the memory.
    """
    owner.free()
    pools.free_idle()


shutdown.__module__ = "spawnloader"
