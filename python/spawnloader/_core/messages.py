"""The messages that tell a worker what to do."""

from collections.abc import Callable
from typing import Any, NamedTuple

# A host's command line has one of these words, which says what kind of dataset it will serve.
CPP_DATASET, PYTHON_DATASET = "-", "python"
PRELOAD_VARIABLE = "SPAWNLOADER_PRELOAD"  # It names the modules that a host imports while it waits for work.
LOAD_REPORT = b"loaded:"  # A note that starts with this holds a `LoadReport`.
PROFILE = b"profile:"  # A note that starts with this holds the seconds for each `ProfileKey`, marshalled.

Place = tuple[str, str, int]  # A function, its file and a line.
ProfileKey = tuple[Place, Place | None]  # Where a worker was, and if that is in a library, the user's call of it.


class UserObjects(NamedTuple):
    """The user's objects. They are pickled together, so that what they share stays shared."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    worker_init_fn: Callable[[int], None] | None


class EpochSettings(NamedTuple):
    num_workers: int
    base_seed: int
    iterable: bool
    batched: bool
    drop_last: bool
    datapipe_seed: int | None
    seeds_batches: bool
    tracks_positions: bool  # Whether each batch comes with the changes to its worker's position.
    tracks_random_state: bool
    # Whether to seed the workers again for this epoch. The persistent workers of a resumable loader need that.
    reseeds: bool
    native: bool = False  # Whether recognised datasets and transforms run in C++.
    # For torchdata's loader: a worker sends its state with every this many of its batches, or with 0 only at its end.
    snapshot_period: int | None = None
    cache: tuple[str, int] | None = None  # Where the cache of decoded images is.


class PayloadLocation(NamedTuple):
    plan: tuple[Any, ...]  # Its place in shared memory.
    # The calls that may set native state. A host that has been sent others cannot serve.
    native_calls: frozenset[str]


class PreloadRequest(NamedTuple):
    """Asks a waiting host to import packages as the trainer does at this moment."""

    names: list[str]
    environment: dict[str, str]
    path: list[str]


class Assignment(NamedTuple):
    worker_id: int
    settings: EpochSettings
    environment: dict[str, str]
    payload: PayloadLocation
    side_table: list[bytes]
    position: bytes
    trainer: int  # Its process id.
    # The side table ends with the pipes for requests and their replies, and then any for the replies to served calls.
    requester: int
    has_served_calls: bool
    has_default_collation: bool  # If so, the host may collate without torch.


class LoadReport(NamedTuple):
    """What a worker tells the trainer once it has loaded the dataset, and again after a late import."""

    imports: list[Any]
    doubts: list[str]
    private_memory: int
    pid: int
    needed_torch: str  # Why a worker with light tensors has imported torch, or "".
