"""Makes up for what a type's own way to pickle does differently from a fork, as far as that is safe."""

import functools
import gc
from types import FunctionType
from typing import Any, NamedTuple

from spawnloader._core.introspection import ABSENT, attributes_of, is_a, is_constant, package_of, slot_names
from spawnloader._transfer import instances, modules, packages

_MOST_OBJECTS = 5_000_000  # For one program. After that many, nothing more counts as data.
_VALUE_PACKAGES = ("datetime", "decimal", "numpy", "pathlib")


class LeftOut(NamedTuple):
    """Attributes that an object's own way to pickle does not carry."""

    defaults: dict[str, Any]  # The copy gets these if it lacks them.
    overrides: dict[str, Any]


def fill_left_out(value: Any, left_out: LeftOut) -> None:
    (defaults, overrides), own = left_out, attributes_of(value)
    own.update(defaults | own | overrides)


def construct_as(base: Any, kind: type, arguments: tuple[Any, ...]) -> Any:
    """Makes an instance of a subclass without the subclass's own constructor."""
    value = base.__new__(kind, *arguments if base.__new__ is not object.__new__ else ())
    if base.__init__ is not object.__init__:
        base.__init__(value, *arguments)
    return value


def is_known(method: Any, owner: type | None = None) -> bool:
    home = method.__globals__.get("__name__") if type(method) is FunctionType else (owner or method).__module__
    return packages.is_known(str(home)) or packages.is_process_bound(str(home))


@functools.lru_cache(maxsize=1024)
def _unknown_ways(kind: Any) -> frozenset[str]:
    return frozenset(name for owner, name in instances.own_ways(kind) if not is_known(vars(owner)[name], owner))


def doubt(kind: type) -> str:
    return f"a {kind.__module__}.{kind.__qualname__} has its own way to pickle, which may leave something out"


def keeps_everything(value: Any, reduced: tuple[Any, ...], restored: LeftOut) -> bool:
    kind: Any = type(value)
    unknown, state = _unknown_ways(kind), _state_in(reduced)
    if unknown != {"__getstate__"} or state is None or slot_names(kind) or instances.base_of(kind) is None:
        return not unknown
    own, arrives = attributes_of(value), restored.defaults | state | restored.overrides
    return own.keys() == arrives.keys() and all(arrives[name] is own[name] for name in own)


def without_constructor(value: Any, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """A known class pickles as a call of `type(value)`, whose constructor a subclass may have given other arguments."""
    kind: Any = type(value)
    if reduced[0] is not kind or _unknown_ways(kind) or is_known(None, kind):
        return reduced
    base = next(each for each in kind.__mro__ if is_known(None, each) and instances.own_ways(each))
    return construct_as, (base, kind, reduced[1]), *reduced[2:]


def _state_in(reduced: tuple[Any, ...]) -> dict[str, Any] | None:
    return reduced[2] if len(reduced) > 2 and type(reduced[2]) is dict else None


class LeftOutAttributes:
    """For the objects of one program."""

    def __init__(self) -> None:
        self._verdicts: dict[int, tuple[Any, bool]] = {}
        self._budget = _MOST_OBJECTS

    def of(self, value: Any, reduced: tuple[Any, ...]) -> LeftOut:
        """Those that the worker's copy gets after its type has made it."""
        kind: Any = type(value)
        if package_of(kind) == "spawnloader":  # Its own classes leave things out on purpose.
            return LeftOut({}, {})
        state = _state_in(reduced) or {}
        lost = {name: each for name, each in attributes_of(value).items() if state.get(name, ABSENT) is not each}
        if not _unknown_ways(kind):  # The type knows nothing of an attribute that the program has added.
            is_users = modules.is_users_definition(kind)
            added = (name for name in lost if (is_users and not name.startswith("_")) or self._is_data(lost[name]))
            return LeftOut({name: lost[name] for name in added}, {})
        # A flag may belong with a handle that is left out, so all go or none.
        if not all(map(self._is_data, lost.values())):
            return LeftOut({}, {})
        # Where the trainer has None, the copy may have opened a handle of its own.
        return LeftOut(lost, {name: each for name, each in lost.items() if each is not None})

    def _is_data(self, value: Any) -> bool:
        """Whether it leads to no handle, device memory or other native state."""
        if is_constant(value):
            return True
        if id(value) not in self._verdicts:
            self._verdicts[id(value)] = value, self._holds_only_data(value)
        return self._verdicts[id(value)][1]

    def _holds_only_data(self, value: Any) -> bool:
        level, seen = [value], set[int]()
        while level:
            self._budget -= len(level)
            kinds = {kind: _has_parts(kind) for kind in set(map(type, level))}
            if self._budget < 0 or None in kinds.values():
                return False
            new = {id(each): each for each in level if kinds[type(each)] and id(each) not in seen}
            seen.update(new)
            level = [each for each in gc.get_referents(*new.values()) if not is_a(each, type)]
        return True


def _has_parts(kind: type) -> bool | None:
    """None if an instance is no data."""
    if kind in (type(None), bool, int, float, complex, str, bytes, bytearray, range, FunctionType):
        return False
    if package_of(kind) in _VALUE_PACKAGES and not str(kind.__module__).startswith("numpy.random"):
        return False
    is_container = kind.__module__ in ("builtins", "collections", "types")
    return True if instances.base_of(kind) and (is_container or modules.is_users_definition(kind)) else None
