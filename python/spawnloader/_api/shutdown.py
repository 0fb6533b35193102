"""`spawnloader.shutdown()`."""

from spawnloader._core import pools


def shutdown() -> None:
    """Ends the warm hosts and frees idle shared memory now.

    Iterators that are still open keep their workers, batches stay valid, and the next loader starts new hosts.

    Examples:
        >>> spawnloader.shutdown()  # Training is over, and the rest of the script needs the memory.
    """
    pools.free_idle()


shutdown.__module__ = "spawnloader"
