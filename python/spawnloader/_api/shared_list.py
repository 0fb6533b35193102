"""`SharedList`: a read-only sequence of Python objects in shared memory."""

import array
import io
import operator
import pickle
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType
from typing import Any, TypeVar, overload

from spawnloader import _native
from spawnloader._core import definition_ids
from spawnloader._transfer import context
from spawnloader._transfer.send import index_pickler
from spawnloader._transfer.send.definitions import Definitions

_T = TypeVar("_T")
# A pickle starts with a byte that UTF-8 never starts with, so strings need no mark of their own.
_PICKLE_MARK = 0x80


class SharedList(Sequence[_T]):
    """A read-only sequence of Python objects, packed once into shared memory.

    Workers map it instead of each unpickling a copy, so millions of paths or annotations cost no time per epoch and no
    memory per worker. Every access makes a new object: changing that object does not change the list.

    Args:
        items: The objects, which must be picklable.

    Raises:
        TypeError: If an item cannot be pickled. The message gives its position.

    Examples:
        >>> paths = SharedList(f"train/{number}.jpg" for number in range(100_000))
        >>> paths[-1]
        'train/99999.jpg'
    """

    __module__ = "spawnloader"

    def __init__(self, items: Iterable[_T] = ()) -> None:
        packer = _Packer()
        ends = array.array("q", [0])
        for position, item in enumerate(items):
            try:
                ends.append(packer.add(item))
            except Exception as error:
                raise TypeError(f"item {position} of a SharedList cannot be pickled: {error}") from error
        body = packer.file.getbuffer()
        segment = _native.Segment(len(ends) * ends.itemsize + len(body))
        segment.write(0, ends)
        segment.write(len(ends) * ends.itemsize, body)
        self._attach(segment, len(ends) - 1, list(packer.definitions.values()))

    def _attach(self, segment: _native.Segment, length: int, definitions: list[Any]) -> None:
        self._segment = segment
        self._definitions = definitions
        view = memoryview(segment)
        self._ends = view[: (length + 1) * 8].cast("q")
        self._body = view[(length + 1) * 8 :]
        self._positions = range(length)

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> _T: ...

    @overload
    def __getitem__(self, index: slice) -> list[_T]: ...

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in self._positions[index]]
        try:
            position = self._positions[operator.index(index)]
        except IndexError:
            raise IndexError(f"index {index} is out of range for a SharedList of {len(self)} items") from None
        data = self._body[self._ends[position] : self._ends[position + 1]]
        return pickle.loads(data) if data and data[0] == _PICKLE_MARK else str(data, "utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[_T]:
        return map(self.__getitem__, self._positions)

    def __repr__(self) -> str:
        return f"<SharedList of {len(self)} items in {self._segment.size} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        """An ordinary pickle may outlive this process, so it holds the items."""
        return type(self), (list(self),)

    def __copy__(self) -> "SharedList[_T]":
        return self

    def __deepcopy__(self, memo: object) -> "SharedList[_T]":
        return self

    def _reduce_for_worker(self) -> tuple[Any, ...]:
        own = ("_segment", "_definitions", "_ends", "_body", "_positions")
        extras = {name: value for name, value in vars(self).items() if name not in own}
        segment = self._segment
        context.current().kept.append(self)
        return (
            _open,
            (type(self), segment.name, segment.size, len(self)),
            {**extras, "_definitions": self._definitions},
        )


def _open(kind: type[SharedList[Any]], name: str, size: int, length: int) -> SharedList[Any]:
    shared = kind.__new__(kind)
    shared._attach(_native.Segment.open(name, size, False), length, [])
    return shared


class _Packer(pickle.Pickler):
    def __init__(self) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, 4)
        # The script's classes and functions travel with the list, and its items name them by number.
        self.definitions: dict[int, Any] = {}
        self._by_name: set[Any] = set()
        self._judge = Definitions()

    def add(self, item: Any) -> int:
        if type(item) is str:
            self.file.write(item.encode("utf-8", "surrogatepass"))
        else:
            self.dump(item)
            self.memo = {}
        return self.file.tell()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type | FunctionType):
            return index_pickler.reduce_if_tensor(value, keeps_device=True)
        if value in self._by_name:
            return NotImplemented
        self.definitions[id(value)] = value
        if self._judge.goes_by_name(value):
            self._by_name.add(value)
            return NotImplemented
        return definition_ids.require, (definition_ids.number(value),)
