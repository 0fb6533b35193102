"""Stands for a module, class or function that a host has not imported yet, until the code first uses it.

While its module is not imported, no other object can be that value or an instance of it. Once the module is imported,
the globals that hold the stand-in get the real value.
"""

import contextlib
import importlib
import operator
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from spawnloader._compat import import_internals, torch_names
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.introspection import ABSENT
from spawnloader._transfer import packages, undo
from spawnloader._transfer.imports import early_torch
from spawnloader._transfer.plan import Import

is_enabled = False  # It is set for each iterator.
imports: list[Import] = []  # What this host has imported for its iterators.
# It gives the light form of a module of torch, or of a name in one, while there are light tensors.
find_light: Callable[[str, str], Any] = lambda _module, _name: None  # noqa: E731
_DERIVED_FROM_TORCH = ("DataLoader", "NativeDataset", "StatefulDataLoader")


@contextlib.contextmanager
def noting_imports(reason: str) -> Iterator[None]:
    """Records the packages that are imported meanwhile, for explain()."""
    before, known, start = len(sys.modules), set(sys.modules), time.perf_counter()
    counted = len(imports)
    try:
        yield
    finally:
        seconds = time.perf_counter() - start - sum(each.seconds for each in imports[counted:])
        if len(sys.modules) > before:
            new = {packages.top(name) for name in sys.modules.keys() - known} - known
            new -= {"cython_runtime", *sys.stdlib_module_names, *(name for each in imports for name in each.packages)}
            if new := {name for name in new if not name.startswith("_")}:
                # A module moves to the end of sys.modules when its import ends, so the last one brought in the others.
                outermost = next(filter(new.__contains__, map(packages.top, reversed(list(sys.modules)))), min(new))
                imports.append(Import([outermost, *sorted(new - {outermost})], seconds, reason))


def module_named(name: str) -> Any:
    if (module := sys.modules.get(name)) is not None and not import_internals.is_being_imported(module):
        return module
    # The package may make its submodules itself. This also waits if another thread is in the middle of its import.
    importlib.import_module(packages.top(name))
    return importlib.import_module(name)


def attribute(module: str, qualified_name: str) -> Any:
    if (light := find_light(module, qualified_name)) is not None:
        return light
    if is_deferred(module) and (early := early_torch.find(f"{module}.{qualified_name}")) is not None:
        return early
    return operator.attrgetter(qualified_name)(module_named(module))


def is_deferred(module: str, name: str = "") -> bool:
    if module == "spawnloader" and name in _DERIVED_FROM_TORCH:
        module = "torch"
    return is_enabled and module not in sys.modules and not packages.is_standard(module)


def global_value(module: str, name: str = "") -> Any:
    """Like `reference`, for the user's code."""
    return reference(module, name) if (light := find_light(module, name)) is None else light


def reference(module: str, name: str = "") -> Any:
    """The module or its attribute if that costs no import, and otherwise a stand-in."""
    path = f"{module}.{name}" if name else module

    def load() -> Any:
        return attribute(module, name) if name else module_named(module)

    if not is_deferred(module, name):
        return load()
    if (early := early_torch.find(path)) is not None:
        return early
    stand_in = Deferred(path, load)
    if module != "spawnloader":
        undo.later(when_imported(module, lambda: _settle_from(stand_in, module, name)))
    return stand_in


def pickled_value(package: str, data: bytes, name: str) -> Any:
    """For a constant of a package, such as a torch.device. The name is that of its light form, if it has one."""
    if name and (light := find_light(package, name)) is not None:
        return light
    if not is_deferred(package):
        return pickle.loads(data)
    stand_in = Deferred(package, lambda: pickle.loads(data))
    undo.later(when_imported(package, lambda: _settle(stand_in, pickle.loads(data))))
    return stand_in


def _forwarding(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: operation(resolved(self), *args, **kwargs)


class Deferred:
    __slots__ = ("_actions", "_load", "_path", "_value")

    def __init__(self, path: str, load: Callable[[], Any]) -> None:
        for name, value in {"_path": path, "_load": load, "_actions": [], "_value": ABSENT}.items():
            object.__setattr__(self, name, value)

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        if (
            self._value is ABSENT
            and "torch" not in sys.modules
            and torch_names.is_early(path := f"{self._path}.{name}")
        ):
            return reference(path) if path in torch_names.EARLY_PACKAGES else reference(self._path, name)
        return getattr(resolved(self), name)

    def __mro_entries__(self, _bases: Any) -> tuple[Any, ...]:
        return (resolved(self),)

    __call__ = _forwarding(lambda value, /, *args, **kwargs: value(*args, **kwargs))
    __setattr__ = _forwarding(setattr)
    __delattr__ = _forwarding(delattr)
    __getitem__ = _forwarding(operator.getitem)
    __contains__ = _forwarding(operator.contains)
    __len__ = _forwarding(len)
    __eq__ = _forwarding(operator.eq)
    __or__ = _forwarding(operator.or_)
    __ror__ = _forwarding(lambda value, other: other | value)
    __hash__ = _forwarding(hash)
    __iter__ = _forwarding(iter)
    __repr__ = _forwarding(repr)
    __str__ = _forwarding(str)
    __format__ = _forwarding(format)
    __bool__ = _forwarding(bool)
    __dir__ = _forwarding(dir)
    __reduce_ex__ = _forwarding(lambda value, _protocol: (operator.getitem, ((value,), 0)))
    __instancecheck__ = _forwarding(lambda value, instance: isinstance(instance, value))
    __subclasscheck__ = _forwarding(lambda value, subclass: issubclass(subclass, value))


_OWN = frozenset([*Deferred.__slots__, "__mro_entries__", "__reduce_ex__"])


def hold(namespace: dict[str, Any], name: str, value: Any) -> None:
    """Binds a global. If the value is a stand-in, the global will get the real value."""
    if type(value) is Deferred and value._value is ABSENT:
        value._actions.append(lambda real: namespace.update({name: real}) if namespace.get(name) is value else None)
    elif type(value) is Deferred:
        value = value._value
    namespace[name] = value


def _settle_from(stand_in: Deferred, module: str, name: str) -> None:
    value = vars(sys.modules[module]).get(name, ABSENT) if name else sys.modules[module]
    if value is not ABSENT:
        _settle(stand_in, value)


def _settle(stand_in: Deferred, value: Any) -> None:
    object.__setattr__(stand_in, "_value", value)
    while stand_in._actions:
        stand_in._actions.pop()(value)


def resolved(value: Any) -> Any:
    """The real value, which is imported now if need be."""
    if type(value) is not Deferred:
        return value
    if value._value is ABSENT:
        with noting_imports(f"the code uses {value._path}"):
            _settle(value, resolved(value._load()))
    return value._value
