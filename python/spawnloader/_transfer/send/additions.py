"""Finds what a program has added to a module whose state does not travel, such as `logging.Logger.success`."""

import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from spawnloader._core.introspection import attributes_of, is_a, is_constant, is_dunder
from spawnloader._transfer import modules, packages

Place = tuple[str, str, str]  # A module, a class in it or "", and an attribute.


def named_in(names: set[str]) -> Iterator[tuple[Place, Any]]:
    """Those that may be additions, among the attributes with these names. A host takes only those that it lacks."""
    names = {name for name in names if not is_dunder(name)}
    for module in filter(sys.modules.__contains__, packages.STANDARD_AND_PROCESS_BOUND):
        namespace = attributes_of(sys.modules[module])
        for name in names & namespace.keys():
            if _is_plain(namespace[name]) or _is_users(namespace[name]):
                yield (module, "", name), namespace[name]
        for owner, cls in list(namespace.items()):
            if is_a(cls, type) and not owner.startswith("_"):
                found = (name for name in vars(cls) if name in names and _is_users(vars(cls)[name]))
                yield from (((module, owner, name), vars(cls)[name]) for name in found)


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        value = list(value.items())
    return is_constant(tuple(value) if type(value) in (list, set) else value)


def _is_users(value: Any) -> bool:
    return modules.is_users_definition(value if is_a(value, type | FunctionType) else type(value))
