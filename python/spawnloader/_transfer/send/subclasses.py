"""Finds the installed classes for which `__subclasses__()` may give another list in a host."""

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType

from spawnloader._core import bytecode
from spawnloader._core.introspection import attributes_of, found_by_name, is_a
from spawnloader._transfer import modules, packages
from spawnloader._transfer.plan import Doubt

# For each module, its classes, and whether its code asks for subclasses.
_scanned: dict[str, tuple[list[type], bool]] = {}


def asking_packages() -> set[str]:
    for name in sys.modules.keys() - _scanned.keys():
        is_skipped = packages.is_known(name) or packages.is_process_bound(name) or modules.is_users(name)
        _scanned[name] = ([], False) if is_skipped else _scan(name)
    for name in _scanned.keys() - sys.modules.keys():
        del _scanned[name]
    return {packages.top(name) for name, (_, asks) in _scanned.items() if asks}


def doubts(user_asks: bool) -> Iterator[Doubt]:
    """A host has only the subclasses that it has imported, or that the dataset reaches."""
    asking = asking_packages()
    for name, (classes, _) in _scanned.items():
        for cls in classes if classes and (user_asks or packages.top(name) in asking) else ():
            found: list[type] = type.__subclasses__(cls)
            if any(modules.is_users_definition(each) or not found_by_name(each) for each in found):
                text = f"code may ask for the {len(found)} subclasses of {name}.{cls.__qualname__}, which do not travel"
                yield Doubt(text, name)


def _scan(name: str) -> tuple[list[type], bool]:
    values = list(attributes_of(sys.modules.get(name)).values())
    classes = [each for each in values if is_a(each, type) and vars(each).get("__module__") == name]
    values += [each for cls in classes for each in list(vars(cls).values())]
    functions = (each.__func__ if type(each) in (classmethod, staticmethod) else each for each in values)
    return classes, any(_asks(each.__code__) for each in functions if type(each) is FunctionType)


def _asks(code: CodeType) -> bool:
    return any("__subclasses__" in each.co_names for each in bytecode.nested(code))
