"""What goes to a worker, written down as plain data. A host applies it, and explain() prints it."""

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from spawnloader._transfer.snapshots import Manifest
    from spawnloader._transfer.state.settings import Modes, Surroundings

Step = tuple[str, Any]  # "." and an attribute's name, or "[" and a key.


class Source(NamedTuple):
    name: str
    path: str
    text: str | None  # None for an extension module.
    search_path: list[str] | None
    version: int


class Code(NamedTuple):
    modules: list[Source]  # The user's, in the order in which they were reached.
    script: Source | None  # Only a script that is inside its main guard.
    script_identity: dict[str, Any]
    imports: list[str]
    deferred: dict[str, list[str]]  # The packages that are imported only when used, each with its submodules.
    definitions: dict[str, int | None]  # The script's, as `script_names.install` takes them.
    wanted: dict[str, set[str]]  # For each module, the globals that only its top level can make.
    registrations: dict[str, dict[int, bool]]  # For each file, as `registrations.Search` finds them.


class Origin(NamedTuple):
    """Where a top level that the host runs puts its own copy of an object."""

    module: str
    name: str
    steps: tuple[Step, ...]


class LeftObject(NamedTuple):
    """An object that does not pickle. It stays in the trainer, and a worker gets a placeholder."""

    path: str
    module: str
    type_name: str
    reason: str
    special_methods: tuple[str, ...]
    can_be_served: bool
    origin: Origin | None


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
    code: Code
    surroundings: "Surroundings"
    modes: "Modes"
    left: list[LeftObject]
    manifest: "Manifest"
    list_segments: set[str]  # Those of all packed lists that the trainer still holds, for any loader.
