"""Takes apart a native iterator, to copy it. From Python 3.14, those of `itertools` no longer pickle."""

import ast
import gc
import itertools
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from spawnloader import _native

_CYCLES_INDEX = object.__basicsize__ + 16  # It follows the cycle's iterator and its list of items.


def reduce(iterator: Any) -> Any:
    if type(iterator) is itertools.count and sys.version_info >= (3, 14):
        return itertools.count, ast.literal_eval(f"{repr(iterator)[len('count') : -1]},)")
    if type(iterator) is itertools.cycle and sys.version_info >= (3, 14):
        *source, items = gc.get_referents(iterator)[1:]
        passed = len(items) if source else _native.read_word(id(iterator) + _CYCLES_INDEX)
        return _cycle, (tuple(items), tuple(source), passed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 announces the change.
        return iterator.__reduce_ex__(4)


def _cycle(items: tuple[Any, ...], source: tuple[Iterator[Any], ...], passed: int) -> Iterator[Any]:
    made = itertools.cycle(itertools.chain(items, *source))
    next(itertools.islice(made, passed, passed), None)
    return made
