"""Finds the user's functions that a worker may run. A constructor or a method that nothing names is left out."""

import abc
import builtins
import gc
import sys
import typing
from collections.abc import Callable, Iterable
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from spawnloader._core import bytecode
from spawnloader._core.introspection import ABSENT, attributes_of, is_a, package_of
from spawnloader._tensors import code_reader

# The loader and torch's classes call these.
_CALLED = ("forward", "state_dict", "load_state_dict")
_CONSTRUCTORS = ("__init__", "__post_init__", "__init_subclass__")
_CONTAINERS = (list, tuple, dict, set, frozenset)
_ANY_NAME = ("getattr", "vars", "attrgetter", "methodcaller", "__getattribute__", "__dict__")


def resolve(function: FunctionType, chain: bytecode.Chain) -> list[Any]:
    """The modules along the chain, and the value after them."""
    found = [function.__globals__.get(chain.root, vars(builtins).get(chain.root, ABSENT))]
    rest = chain.attributes
    while rest and is_a(found[-1], ModuleType):
        found.append(attributes_of(found[-1]).get(rest[0], ABSENT))
        rest = rest[1:]
    return found


class Travelling(NamedTuple):
    """What goes to a worker."""

    roots: Iterable[Any]
    is_plain: Callable[[Any], bool]  # Whether a list or dict leads to no code which the roots do not lead to.
    installed: Iterable[tuple[str, str]]  # The modules that loading needs, each with a name in it or with "".
    is_users: Callable[[Any], bool]  # For a function, a class or a module.
    most_objects: int = 2_000_000  # The search gives up after this many.


class Reachable:
    def __init__(self, travelling: Travelling) -> None:
        self.functions: list[FunctionType] = []
        self.names = set(_CALLED)
        self.held: list[Any] = []  # The objects of torchvision's classes.
        self._is_users, self._is_plain = travelling.is_users, travelling.is_plain
        self._seen: set[int] = set()
        self.classes: dict[type, bool] = {}  # For each, whether the code may make an instance.
        self.modules: list[ModuleType] = []  # The user's, which the code may do anything with.
        self.reads_any_name = False
        level = list(travelling.roots)
        self.is_whole = True
        while level := self._visit(level) or self._members():
            if len(level) > (room := max(travelling.most_objects - len(self._seen), 100)):
                level, self.is_whole = level[:room], False
                if len(self._seen) > 2 * travelling.most_objects:
                    level.clear()

    def _visit(self, level: list[Any]) -> list[Any]:
        """Returns what these values lead to."""
        following, containers = [], []
        for value in filter(gc.is_tracked, level):
            kind = type(value)
            if id(value) in self._seen:
                continue
            self._seen.add(id(value))
            if kind in _CONTAINERS and self._is_plain(value):
                continue
            if kind is FunctionType:
                following += self._read(value) if self._is_users(value) else []
            elif issubclass(kind, type):
                self.classes.update(dict.fromkeys(value.__mro__, True))
            elif issubclass(kind, ModuleType):
                self.modules += [value] * self._is_users(value)
            elif kind is not FrameType:
                containers.append(value)
        kinds = set(map(type, containers))
        for base in {base for kind in kinds for base in kind.__mro__}:
            self.classes.setdefault(base, False)
        if torchvisions := {kind for kind in kinds if package_of(kind) == "torchvision"}:
            self.held += [each for each in containers if type(each) in torchvisions]
        inside = filter(gc.is_tracked, gc.get_referents(*containers))
        kind_ids = set(map(id, kinds))
        return following + [each for each in inside if id(each) not in kind_ids]

    def _read(self, function: FunctionType) -> list[Any]:
        self.functions.append(function)
        facts = bytecode.of(function.__code__)
        self.names |= facts.names | code_reader.read(function.__code__).names
        self.reads_any_name |= any(name in facts.names for name in _ANY_NAME)
        following: list[Any] = [function.__defaults__, function.__kwdefaults__, vars(function)]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        following += [cell for name, cell in cells if name != "__class__"]  # That one is only for super().
        for chain in facts.chains:
            self.reads_any_name |= chain.root in _ANY_NAME
            *modules, value = resolve(function, chain)
            is_users = all(map(self._is_users, modules)) or is_a(value, (FunctionType, type))
            following += [value] * is_users
        for each in facts.imports:
            name = each.resolved_in(function.__globals__)
            following += [sys.modules.get(name), sys.modules.get(name.partition(".")[0])]
            self.names.update(each.members)
        return following

    def _members(self) -> list[Any]:
        """The members of the classes and modules that the code which has been read may use."""
        found = []
        for cls, is_made in list(self.classes.items()):
            if not self._is_users(cls):
                continue
            # A library's class may call any method of its subclass.
            is_open = not all(self._is_users(base) or _calls_no_methods(base) for base in cls.__mro__)
            for name, member in vars(cls).items():
                if name in _CONSTRUCTORS:
                    is_used = (
                        is_made
                        or is_open
                        or name in self.names
                        or ("replace" in self.names and "__dataclass_fields__" in vars(cls))
                    )
                else:
                    is_used = type(member) is not FunctionType or name.startswith("__") or name in self.names
                    is_used = is_used or is_open or self.reads_any_name
                    found += [cls] * (is_a(member, classmethod) and name in self.names)
                found += [member] * (is_used and name not in ("__dict__", "__weakref__"))
        for module in self.modules:
            members = attributes_of(module).items()
            found += [each for name, each in members if self.reads_any_name or name in self.names]
        return [each for each in found if gc.is_tracked(each) and id(each) not in self._seen]


def _calls_no_methods(base: type) -> bool:
    return base in (object, abc.ABC, typing.Generic) or str(base.__module__).startswith(
        ("torch.utils.data", "torch.nn")
    )
