"""A folder's paths and labels in a form of which all workers share one copy."""

import array
import itertools
import pickle
import weakref
from typing import Any

_SHORTEST = 2000  # For fewer samples a list costs less.


class PackedSamples:
    def __init__(self, text: Any, ends: Any, labels: Any) -> None:
        self._parts = text, ends, labels
        self._text = memoryview(text)
        self._ends, self._labels = (memoryview(each).cast("B").cast("q") for each in (ends, labels))

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: int) -> tuple[str, int]:
        index = range(len(self))[index]
        path = self._text[self._ends[index] : self._ends[index + 1]]
        return str(path, "utf-8", "surrogatepass"), self._labels[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedSamples, tuple(map(pickle.PickleBuffer, self._parts))


# For the id of each list, its samples as they were and packed, for as long as its dataset lives.
_recent: dict[int, tuple[list[Any], PackedSamples]] = {}


def packed(samples: Any, owner: Any) -> Any:
    """The samples themselves, unless they are a long list of tuples of a string and an int."""
    if type(samples) is not list or len(samples) < _SHORTEST:
        return samples
    if (key := id(samples)) in _recent and _recent[key][0] == samples:
        return _recent[key][1]
    if not all(type(e) is tuple and len(e) == 2 and type(e[0]) is str and type(e[1]) is int for e in samples):
        return samples
    paths = [path.encode("utf-8", "surrogatepass") for path, _ in samples]
    ends = array.array("q", itertools.accumulate(map(len, paths), initial=0))
    try:
        labels = array.array("q", (label for _, label in samples))
    except OverflowError:
        return samples
    _recent[key] = samples.copy(), PackedSamples(b"".join(paths), ends, labels)
    weakref.finalize(owner, _recent.pop, key, None)
    return _recent[key][1]
