"""The ordered registry of reducers: the user's, then those of `copyreg`, then ours. Also the registered states."""

import copyreg
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import package_of

ENTRY_POINT_GROUP = "spawnloader.transfer"
Reduce = Callable[[Any], Any]

# From a package to its file in `reducers/`. The file is imported when a type of that package is first met.
_FILES = {
    **dict.fromkeys(("_io", "bz2", "gzip", "io", "lzma", "mmap"), "files"),
    **{name: name for name in ("cv2", "h5py", "monai", "numpy", "openslide", "rasterio", "soundfile")},
    "netCDF4": "netcdf4",
    "PIL": "pillow",
    "sqlite3": "sqlite3",
    "torch": "torch",
}
_ALWAYS = ("multiprocessing", "standard", "generators")
_PICKLING_METHODS = ("__reduce__", "__reduce_ex__", "__getstate__")


class NotServed(TransferError):  # noqa: N818
    """A reducer raises it for an object that cannot travel, and whose calls the trainer must not run either."""


class MustTravel(NotServed):
    """If the dataset holds the object, the iterator fails at once, and not only when a worker uses it."""


class Entry(NamedTuple):
    reduce: Reduce
    how: str = ""  # For explain(), such as "reopened". Without it the object counts as pickled.
    note: str = ""  # For explain(): the state that does not travel.


# A key is a type, or the name of its top package and its own name, as in "h5py.File".
_users: dict[type | str, Entry] = {}
_ours: dict[type | str, Entry] = {}
_rules: list[Callable[[type], Entry | None]] = []
states: list[tuple[Callable[[], Any], Callable[[Any], object]]] = []


def register(kind: type | str, reduce: Reduce, how: str = "", note: str = "", is_users: bool = False) -> None:
    (_users if is_users else _ours)[kind] = Entry(reduce, how, note)


def register_rule(rule: Callable[[type], Entry | None], is_first: bool = False) -> None:
    """For a family of types, whether or not they have their own way to pickle. Rules come after single types."""
    _rules.insert(0 if is_first else len(_rules), rule)


def find(kind: type) -> list[Entry]:
    """The reducers to try in turn. Each may pass by returning NotImplemented."""
    for name in (*_ALWAYS, *(_FILES[package] for base in kind.__mro__ if (package := package_of(base)) in _FILES)):
        _load(name)
    if "lmdb" in sys.modules:  # Its native types name no package.
        _load("lmdb")
    found = [entry for base in kind.__mro__ if (entry := _entry_of(_users, base))]
    if own := copyreg.dispatch_table.get(kind):
        return [*found, Entry(own)]
    for base in kind.__mro__:
        if entry := _entry_of(_ours, base):
            return [*found, entry]
        if not vars(base).keys().isdisjoint(_PICKLING_METHODS) and not _is_refusal(base):
            break  # A subclass that knows how to pickle itself keeps its way.
    return [*found, *filter(None, (rule(kind) for rule in _rules))]


def has_users_reducer(kind: type) -> bool:
    return kind in copyreg.dispatch_table or any(_entry_of(_users, base) for base in kind.__mro__)


def _entry_of(table: dict[type | str, Entry], kind: type) -> Entry | None:
    return table.get(kind) or table.get(f"{package_of(kind)}.{kind.__name__}")


def _is_refusal(kind: type) -> bool:
    """Cython gives each class a method that only raises, and so does `io`."""
    return "__reduce_cython__" in vars(kind) or (
        package_of(kind) in _FILES and package_of(kind) not in ("numpy", "torch")
    )


@functools.cache
def _load(name: str) -> None:
    importlib.import_module(f"spawnloader._transfer.reducers.{name}")


def load_entry_points() -> None:
    """Runs each library's own registrations, once the module that its entry point is named after is imported."""
    waiting = _entry_points()
    for entry in [each for each in waiting if each.name in sys.modules]:
        waiting.remove(entry)
        if callable(loaded := entry.load()):
            loaded()


@functools.cache
def _entry_points() -> list[Any]:
    import importlib.metadata

    return list(importlib.metadata.entry_points(group=ENTRY_POINT_GROUP))
