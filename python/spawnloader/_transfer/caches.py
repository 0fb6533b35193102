"""Reads and fills the cache of a `functools.lru_cache` function. A cached result may be an object that has changed."""

import functools
import gc
from collections.abc import Iterable
from typing import Any

from spawnloader import _native

CACHED_FUNCTION: Any = type(functools.cache(len))
# What the collector sees of such a function ends with these, in this order.
_TABLE, _FUNCTION, _KEYWORD_MARK, _TAIL = -6, -5, -4, 6


def keyword_mark() -> Any:
    """The object that comes before the keyword arguments in a key."""
    return gc.get_referents(functools.cache(len))[_KEYWORD_MARK]


def function_of(cached: Any) -> Any:
    return gc.get_referents(cached)[_FUNCTION]


def items(cached: Any) -> list[tuple[Any, Any]]:
    """The keys and results, least recently used first."""
    parts = gc.get_referents(cached)
    table = parts[_TABLE]
    if not table or cached.cache_info().maxsize is None:
        return list(table.items())
    links = parts[1:-_TAIL]
    step = len(links) // len(table)
    return list(zip(links[::step], links[1::step], strict=True))


def fill(cached: Any, pairs: Iterable[tuple[Any, Any]]) -> None:
    """Only a call can add a result, so for that time the function is one that returns it."""
    function, mark = function_of(cached), keyword_mark()
    is_typed = cached.cache_parameters()["typed"]
    results: list[Any] = []

    def replay(*_args: Any, **_kwargs: Any) -> Any:
        return results[0]

    cached.cache_clear()
    _native.replace_member(cached, function, replay)
    try:
        for key, result in pairs:
            results[:] = [result]
            args, kwargs = _arguments(key, mark, is_typed)
            cached(*args, **kwargs)
    finally:
        _native.replace_member(cached, replay, function)


def _arguments(key: Any, mark: Any, is_typed: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A key is the arguments, the mark, each keyword and its value, and if typed the type of each value."""
    if type(key) is not tuple:
        return (key,), {}
    count = next((place for place, each in enumerate(key) if each is mark), None)
    if count is None:
        return key[: len(key) // 2] if is_typed else key, {}
    rest = key[count + 1 :]
    keywords = rest[: (len(rest) - count) // 3 * 2] if is_typed else rest
    return key[:count], dict(zip(keywords[::2], keywords[1::2], strict=True))
