"""What goes to a worker, written down as plain data. A host applies it, and explain() prints it."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from spawnloader._tensors.permit import Permit
    from spawnloader._transfer.snapshots import Manifest
    from spawnloader._transfer.state.settings import Modes, Surroundings

Step = tuple[str, Any]  # "." and an attribute's name, or "[" and a key.
# How far a worker is with the dataset's program when it asks the trainer for something.
BEFORE, LOADING, LOADED = range(3)
HASHED = "spawnloader"


class Place(NamedTuple):
    """Where some bytes lie in shared memory."""

    segment: str
    size: int
    length: int


class BulkPlace(NamedTuple):
    """Large containers, which a host keeps for later iterators."""

    program: Place
    manifest: Place  # The pickled `Manifest` of their arrays.


class Imports(NamedTuple):
    is_light: bool
    first: list[str]  # What the dataset's objects need, and what the user's code imports for its effect.
    has_early_classes: bool  # Whether they need `Dataset` or its like, which a host can have without torch.
    plugins: dict[str, list[str]]  # For each package, the others that may extend it.
    loaded: frozenset[str]  # All of the trainer's modules.
    users: frozenset[str]
    extensions: dict[str, str]  # The file of each extension module that is not installed.


class LeftObject(NamedTuple):
    """An object that does not pickle. It stays in the trainer, and a worker gets a placeholder."""

    path: str
    module: str
    type_name: str
    reason: str
    special_methods: tuple[str, ...]
    can_be_served: bool


class Doubt(NamedTuple):
    """Something that may differ in a worker. If there is any, the first batches are checked against the trainer's."""

    text: str
    package: str = ""  # It matters only in a worker that has imported this.
    nodes: tuple[int, ...] = ()  # It does not matter if the host has its own objects for all these of a library.


class Change(NamedTuple):
    """How one of a host's library objects differs from the trainer's. Positions are those of the host's contents."""

    node: int
    entries: list[tuple[int, bool, Any, Any]]  # The position or -1, whether it is an attribute, the key and the value.
    removed: list[int]
    # The items in order: a position, or for a new one the complement of its place in `entries`.
    order: list[int] | None
    layout: set[Any] | None  # For a set of constants, an exact copy. Its order depends on its whole history.


class Reply(NamedTuple):
    """The trainer's answer to a worker that asks for something."""

    conversation: int = 0  # The worker gives this with its next request.
    program: Place | None = None
    manifest: "Manifest | None" = None
    imports: tuple[str, ...] = ()  # The worker must import these, and ask again.
    counterparts: dict[int, int] | None = None  # For the library objects that the dataset holds, the host's nodes.
    doubts: tuple[str, ...] = ()
    is_vouched: bool = False  # It is only state of known packages, which do without what fails to load.
    is_complete: bool = True  # False if more state follows once the dataset is loaded.


class Item(NamedTuple):
    """One line of explain(): how a part of the dataset reaches a worker."""

    path: str
    type: str
    how: str
    size: int | None
    note: str


class Import(NamedTuple):
    packages: list[str]
    seconds: float
    reason: str


class Plan(NamedTuple):
    imports: Imports
    surroundings: "Surroundings"
    modes: "Modes"
    left: list[LeftObject]
    doubts: list[Doubt]
    manifest: "Manifest"
    program: Place
    permit: "Permit | None"  # For light tensors.
    bulk: list[BulkPlace]  # Their programs come before the dataset's.
    bulk_in_use: set[str]  # The segments of all such programs that the trainer still holds, for any loader.
    first_process_number: int
    string_hash: int  # That of a fixed string, if the user's code may depend on hashes, and otherwise 0.
