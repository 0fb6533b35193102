"""Tells a `_native.StateGraph` how to treat each type of object."""

import contextvars
import copyreg
import enum
import functools
import io
import itertools
import marshal
import pickle
import sys
import threading
import types
import weakref
import zlib
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from typing import Any

from spawnloader import _native
from spawnloader._compat import class_internals
from spawnloader._core import pools
from spawnloader._core.introspection import is_a, lookup, slot, slot_names
from spawnloader._transfer import caches, instances, modules, packages
from spawnloader._transfer.plan import Import

# A leaf is not looked into, and equals any other of its name. A wildcard equals anything, and a foreign object nothing.
# An opaque object is compared by its pickle. A fixed one cannot change, but what it holds can.
LEAF, WILDCARD, FOREIGN, OPAQUE, FIXED, INSTANCE, DICT, LIST, SET, CUSTOM_DICT, CUSTOM_LIST = range(11)
CELL, FUNCTION, CLASS, MODULE = range(11, 15)

WEAK_DICTS = (weakref.WeakKeyDictionary, weakref.WeakValueDictionary)
_BY_BASE: list[tuple[Any, int]] = [
    (type, CLASS),
    (types.ModuleType, MODULE),
    (types.FunctionType, FUNCTION),
    (types.CellType, CELL),
    ((OrderedDict, threading.local, contextvars.ContextVar, caches.CACHED_FUNCTION), CUSTOM_DICT),
    ((*WEAK_DICTS, weakref.WeakSet, class_internals.State), CUSTOM_DICT),
    (deque, CUSTOM_LIST),
    (dict, DICT),
    (list, LIST),
    (set, SET),
    ((tuple, frozenset, types.MethodType, types.BuiltinFunctionType, types.MappingProxyType), FIXED),
    ((staticmethod, classmethod, property, functools.partial), FIXED),
    ((types.CodeType, types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType), LEAF),
    ((types.WrapperDescriptorType, types.ClassMethodDescriptorType, types.FrameType, types.TracebackType), LEAF),
    (type(vars(Import)["seconds"]), LEAF),  # A field of a named tuple.
]
# The interpreter sets these, some of them on first use.
_MACHINERY = frozenset(
    f"__{name}__"
    for name in (
        *("annotate", "annotate_func", "annotations", "annotations_cache", "builtins", "cached", "doc", "file"),
        *("loader", "path", "slotnames", "spec", "warningregistry"),
    )
)


class _Homes(dict[str, int | None]):
    """For the name of a module, the kind of what it defines. None if that is looked into."""

    def __init__(self, users_kind: int | None, installed_kind: int | None, enters_standard: bool = False) -> None:
        self._users_kind, self._installed_kind, self._enters_standard = users_kind, installed_kind, enters_standard

    def __missing__(self, name: str) -> int | None:
        kind = self._installed_kind
        if packages.top(name) == "spawnloader":
            kind = WILDCARD
        elif name in sys.modules and modules.is_users(name):
            kind = self._users_kind
        elif packages.is_process_bound(name):
            kind = LEAF
        elif kind == LEAF and (
            packages.can_be_unloaded(name) or (self._enters_standard and packages.is_standard(name))
        ):
            kind = None
        self[name] = kind
        return kind


class Rules:
    """The hooks of one graph: that of installed packages, or that of the user's objects and unknown packages."""

    def __init__(self, of_libraries: bool) -> None:
        self.homes = _Homes(FOREIGN, None) if of_libraries else _Homes(None, LEAF)
        # The standard library's decorators keep the user's state in closures, as `singledispatch` does.
        self.homes_of_closures = self.homes if of_libraries else _Homes(None, LEAF, True)
        self.skipped: dict[str | None, frozenset[str]] = {None: _MACHINERY}
        self.skipped |= {name: _MACHINERY.union(names) for name, names in packages.PROCESS_BOUND_GLOBALS.items()}
        self._of_libraries = of_libraries
        self._stateless: set[type] = set()

    def describe_type(self, kind: Any) -> tuple[int, bool, bool, list[Any]]:
        """Its kind, whether it has a dict, whether equal instances can take each other's place, and its slots."""
        found = next((each for base, each in _BY_BASE if issubclass(kind, base)), None)
        if found is None:
            base = instances.base_of(kind)
            found = (
                INSTANCE if base in (object, types.SimpleNamespace, int, str) or issubclass(kind, enum.Enum) else OPAQUE
            )
        home = str(kind.__module__)
        if issubclass(kind, (*WEAK_DICTS, weakref.WeakSet)):
            return found, False, False, []
        if found < FUNCTION and home not in ("builtins", "_thread"):
            special = self.homes[home]
            if special is not None and (special != LEAF or packages.is_process_bound(home)):
                found = special
        slots = [slot(kind, name) for name in slot_names(kind)]
        slots += [vars(defaultdict)["default_factory"]] * issubclass(kind, defaultdict)
        is_value = lookup(kind, "__hash__") not in (None, vars(object)["__hash__"]) and not issubclass(kind, enum.Enum)
        is_value &= not (hasattr(kind, "untyped_storage") or kind is contextvars.ContextVar)  # They hash by address.
        is_value |= found == OPAQUE and any("__call__" in vars(base) for base in kind.__mro__)
        return found, bool(kind.__dictoffset__) and not issubclass(kind, threading.local), is_value, slots

    def items_of(self, value: Any, owner: str) -> list[Any] | None:
        """Alternating keys and values, for the custom kinds. None if they cannot be read on this thread."""
        kind = type(value)
        pairs: Any
        if issubclass(kind, OrderedDict):
            pairs = OrderedDict.items(value)
        elif issubclass(kind, deque):
            pairs = ((each, each) for each in list(deque.__iter__(value)))
        elif kind is caches.CACHED_FUNCTION:
            pairs = () if packages.is_known(str(vars(value).get("__module__"))) else caches.items(value)
        elif issubclass(kind, (*WEAK_DICTS, weakref.WeakSet, class_internals.State)):
            # The graph keeps these alive until the next iter(), so the large packages' caches are left out.
            is_left_out = self._of_libraries and packages.is_known(owner) and owner != "functools"
            pairs = () if is_left_out else _weakly_held(value)
        elif pools.is_host and threading.current_thread() is not threading.main_thread():
            return None
        elif kind is contextvars.ContextVar:
            pairs = [(0, each) for each in variable_value(value)]
        else:
            pairs = threading.local.__getattribute__(value, "__dict__").items()
        return [part for pair in list(pairs) for part in pair]

    def state_of(self, value: Any) -> int:
        """A hash of what a native object holds, as far as it tells."""
        if type(value) is types.CodeType:
            constants = [each for each in value.co_consts if type(each) in (str, int, float, bool, type(None))]
            return _hash_of(marshal.dumps((value.co_code, value.co_names, constants), 2))
        if type(value) is itertools.count:  # Its pickle is deprecated.
            return _hash_of(repr(value).encode())
        if type(value) in self._stateless:
            return 0
        pickler = _StatePickler(file := io.BytesIO(), 4)
        pickler.fast = True  # Without a memo, equal values give equal bytes whatever they share.
        try:
            pickler.dump(value)
        except Exception:
            if not (instances.own_ways(type(value)) or type(value) in copyreg.dispatch_table):
                self._stateless.add(type(value))
            return 0
        return _hash_of(file.getbuffer())

    @staticmethod
    def compares_order(owner: str) -> bool:
        """That of a frozenset in this module."""
        return not packages.is_known(owner)

    @staticmethod
    def is_address(number: int) -> bool:
        return _native.read_word(number) is not None


def _weakly_held(value: Any) -> Iterable[tuple[Any, Any]]:
    if is_a(value, WEAK_DICTS):
        return list(value.items())
    members = list(value) if is_a(value, weakref.WeakSet) else class_internals.members_of(value)
    return [(each, each) for each in sorted(members, key=lambda each: str(lookup(each, "__module__")))]


class _StatePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is str:
            return NotImplemented
        if issubclass(kind, type | types.FunctionType):  # Looking it up by its name might import something.
            return str, (value.__qualname__,)
        if hasattr(kind, "untyped_storage"):  # torch's own pickle names the storage by its address.
            # It takes a copy, because `numpy` stops a tensor from being resized.
            return str, (value.dtype, tuple(value.shape), value.clone().numpy(force=True) if value.is_cpu else None)
        if kind.__name__ == "ndarray" and type(root := value.base) is kind and root.nbytes < 1 << 20:
            return str, (value.__reduce__(), root)  # If an array is replaced, so must its views be.
        reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
        return (str, (reduced,)) if isinstance(reduced, str) else reduced


def _hash_of(data: Any) -> int:
    return zlib.crc32(data) << 32 | len(data) & 0xFFFFFFFF


def variable_value(variable: contextvars.ContextVar[Any]) -> list[Any]:
    try:
        return [variable.get()]
    except LookupError:
        return []
