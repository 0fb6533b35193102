"""Packs a large list into shared memory once. A worker makes each item when it reads it."""

import copyreg
import dataclasses
import functools
import pathlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from spawnloader import _native
from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import package_of
from spawnloader._core.pickling import OWN_WAY_TO_PICKLE, Reduction, is_static
from spawnloader._transfer import registry, snapshots
from spawnloader._transfer.context import Context

SHORTEST = 10_000
LARGEST_ARRAY = 64 << 10  # A larger one is shared as it is, and so never copied by a worker.
# These packages read a list through its methods. Native code in another may read its storage, which is not filled.
ACCEPTED_BY = frozenset(
    [
        *("bisect", "builtins", "collections", "copy", "itertools", "json", "os", "pathlib", "pickle", "random"),
        *("numpy", "pandas", "sklearn", "spawnloader", "torch", "tqdm"),
    ]
)
_ITEMS_AT_ONCE = 256

# For each package, a function from a type and the length of the list to a way, as `_native.pack_list` takes them.
ways: dict[str, Callable[[Any, int], Any]] = {}


@dataclasses.dataclass(eq=False)
class _Packed:
    segment: _native.Segment
    table: list[Any]
    shared: list[Any]
    same_objects: list[Any]
    constant_items: list[Any] | None  # If no item can change, the same items need no packing again.


_recent: "weakref.WeakValueDictionary[int, _Packed]" = weakref.WeakValueDictionary()
# In a host: for each segment that held only constants and was read whole, its items. Later iterators reuse them.
_constants: dict[str, tuple[Any, ...]] = {}


def segments_in_use() -> set[str]:
    return {each.segment.name for each in list(_recent.values())}


def forget_all_but(segments: set[str]) -> None:
    for name in _constants.keys() - segments:
        del _constants[name]


def all_items(items: list[Any]) -> Sequence[Any]:
    """For a holder that needs real objects, as an array does. The list may be a packed one."""
    if type(items) is not LazyList:
        return items
    # The table is loaded anew for each iterator, and only a named NaN in it stays the same object.
    is_lasting = all(type(each) is float for each in items._table)
    if is_lasting and items._name in _constants:
        return _constants[items._name]
    made = tuple(items._items(0, len(items)))
    if is_lasting and not items._made:
        _constants[items._name] = made
    return made


def _pack(items: list[Any], key: int, same_objects: list[Any]) -> _Packed | None:
    last = _recent.get(key)
    is_reusable = last and last.same_objects == same_objects
    if last and is_reusable and last.constant_items and _native.have_same_items(items, last.constant_items):
        return last
    data, table, can_change, shared = _native.pack_list(items, functools.partial(_way_of, len(items)), same_objects)
    if len(table) > len(items) // 2:
        return None
    # The bytes are never rewritten, because an iterator may still read them.
    if last and last.segment.size >= len(data) and last.segment.equals(0, data):
        segment = last.segment
    else:
        segment = snapshots.new_segment(len(data), "the dataset's lists")
        segment.write(0, data)
    packed = _recent[key] = _Packed(segment, table, shared, same_objects, None if can_change else items.copy())
    return packed


def reduce(items: list[Any], context: Context, key: int | None = None) -> Reduction | None:
    """None if the list must be pickled. `key` is the id of the object that a temporary list was made from."""
    key = key or id(items)
    if key in context.unpackable or (packed := _pack(items, key, context.same_objects.values)) is None:
        return None
    context.reusable.append(packed)
    context.packed[key] = packed.shared
    if packed.constant_items is None:
        context.changeable.add(key)
    where = packed.segment.name, packed.segment.size, len(items)
    return Reduction(LazyList, where, tuple(packed.table) or None, None, None, _set_table)


def _way_of(length: int, kind: Any) -> Any:
    entries = registry.find(kind)  # This also loads the package's ways.
    if registry.has_users_reducer(kind):
        return None
    if package_of(kind) in ways:
        return ways[package_of(kind)](kind, length)
    if issubclass(kind, pathlib.PurePath) and package_of(kind) == "pathlib":
        return lambda path: (kind, (str(path),), False)
    if entries or is_static(kind) or issubclass(kind, type):
        return None
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and not kind.__dictoffset__:
        return lambda row: (tuple.__new__, (kind, tuple(row)), False)
    own = {name for base in kind.__mro__[:-1] for name in vars(base)}
    if not own.isdisjoint(("__new__", "__del__", *OWN_WAY_TO_PICKLE)):
        return None
    if slots := vars(copyreg)["_slotnames"](kind):
        return None if kind.__dictoffset__ else functools.partial(_pack_slots, slots)
    return True if kind.__dictoffset__ else None


def _pack_slots(names: list[str], record: Any) -> Any:
    if not all(hasattr(record, name) for name in names):
        return None
    return _slotted, (type(record), names, *(getattr(record, name) for name in names)), True


def _slotted(kind: Any, names: list[str], *values: Any) -> Any:
    record = object.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(record, name, value)
    return record


def _set_table(items: "LazyList", table: tuple[Any, ...]) -> None:
    items._table[:] = table


class _Unread:
    """The one item in a lazy list's own storage. Only native code that bypasses the list's methods meets it."""

    def _refuse(self, *_: Any) -> Any:
        raise TransferError(
            "native code read a large list of the dataset directly: pass list(...) to it, or use light_hosts=False"
        )

    __getattr__ = __lt__ = __gt__ = __eq__ = __float__ = __index__ = __str__ = __bool__ = __hash__ = _refuse

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for each in (*args, *(kwargs or {}).values()):
            if type(each) is LazyList:
                each._fill()
        return function(*args, **(kwargs or {}))


class FilledList(list[Any]):
    """What a lazy list becomes when it is filled."""

    __slots__ = ("_data", "_iterations", "_length", "_made", "_name", "_table")

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return list

    def __reduce_ex__(self, _protocol: Any) -> Any:
        return list, (), None, iter(self)


class LazyList(FilledList):
    """Indexing and iterating make single items. Any other use first makes all, and it is then an ordinary list."""

    __slots__ = ()

    def __new__(cls, *args: Any) -> Any:
        # Code that copies a list by its type must get a real one.
        return super().__new__(cls) if len(args) == 3 else list(*args)

    def __init__(self, name: str, size: int, length: int) -> None:
        super().__init__([_Unread()])
        self._data = memoryview(_native.Segment.open(name, size, False))
        self._name, self._length, self._iterations = name, length, 0
        self._table: list[Any] = []
        self._made: dict[int, Any] = {}

    def _items(self, start: int, stop: int) -> list[Any]:
        return _native.unpack_items(self._data, self._table, self._made, start, stop)

    def _fill(self) -> None:
        items = self._items(0, self._length)
        if type(self) is LazyList:  # Another thread may have been quicker.
            list.__setitem__(self, slice(None), items)
            vars(object)["__class__"].__set__(self, FilledList)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and 0 <= index < self._length:
            return _native.unpack_items(self._data, self._table, self._made, index, index + 1)[0]
        if not (isinstance(index, slice) or hasattr(index, "__index__")):
            raise TypeError(f"list indices must be integers or slices, not {type(index).__name__}")
        try:
            positions = range(self._length)[index]
        except IndexError:
            raise IndexError("list index out of range") from None
        return [self[each] for each in positions] if isinstance(positions, range) else self[positions]

    def __iter__(self) -> Iterator[Any]:
        self._iterations += 1
        if self._iterations > 2:  # Making the items again and again would cost more than keeping them.
            self._fill()
            return iter(self)
        return _iterate(self)

    def __radd__(self, other: Any) -> Any:
        self._fill()
        return other + self


def _iterate(items: Any) -> Iterator[Any]:
    position = 0
    while type(items) is LazyList and position < len(items):
        for item in items._items(position, min(position + _ITEMS_AT_ONCE, len(items))):
            if type(items) is not LazyList:
                break
            position += 1
            yield item
    while position < len(items):  # The loop's body has changed the list.
        position += 1
        yield items[position - 1]


def _filling(name: str) -> Callable[..., Any]:
    def method(self: LazyList, *args: Any, **kwargs: Any) -> Any:
        for each in (self, *args):
            if type(each) is LazyList:
                LazyList._fill(each)
        return getattr(list, name)(self, *args, **kwargs)

    return method


for _name in (
    vars(list).keys() - vars(LazyList).keys() - {"__class_getitem__", "__getattribute__", "__hash__", "__sizeof__"}
):
    setattr(LazyList, _name, _filling(_name))
FilledList.__name__ = LazyList.__name__ = "list"
