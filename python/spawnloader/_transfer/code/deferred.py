"""Stands for a module, class or function that a host has not imported yet, until the code first uses it.

While its module is not imported, no other object can be that value or an instance of it. Once the module is imported,
the globals that hold the stand-in get the real value.
"""

import contextlib
import functools
import importlib
import operator
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from spawnloader._compat import torch_names
from spawnloader._core import random_state
from spawnloader._core.import_hooks import when_imported
from spawnloader._core.introspection import ABSENT
from spawnloader._transfer.code import early_torch
from spawnloader._transfer.plan import Import

# The packages that this iterator imports only when they are used, with the submodules that the code needs.
packages: dict[str, list[str]] = {}
# It hides what has printed in the trainer already.
muted: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
_DERIVED_FROM_TORCH = ("DataLoader", "NativeDataset", "StatefulDataLoader")
imports: list[Import] = []  # What this host has imported for its iterators.
_resolving = threading.RLock()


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
            new = {name.partition(".")[0] for name in sys.modules.keys() - known} - known
            new -= {
                "cloudpickle",
                "cython_runtime",
                *sys.stdlib_module_names,
                *(name for each in imports for name in each.packages),
            }
            if new := {name for name in new if not name.startswith("_")}:
                imports.append(Import(sorted(new), seconds, reason))


def module_named(name: str) -> Any:
    package = name.partition(".")[0]
    if name in sys.modules and package not in packages:
        return sys.modules[name]
    # The package may make its submodules itself. This also waits if another thread is in the middle of its import.
    importlib.import_module(package)
    return importlib.import_module(name)


def attribute(module: str, name: str) -> Any:
    return getattr(module_named(module), name)


def _load(path: str) -> Any:
    """The value with this dotted name. Each part is an attribute or a submodule."""
    first, *rest = path.split(".")
    value, name = module_named(first), first
    for part in rest:
        name = f"{name}.{part}"
        found = getattr(value, part, ABSENT)
        value = module_named(name) if found is ABSENT else found
    return value


def is_deferred(module: str, name: str = "") -> bool:
    if module == "spawnloader" and name in _DERIVED_FROM_TORCH:
        module = "torch"
    return module.partition(".")[0] in packages and module not in sys.modules


def reference(module: str, name: str = "") -> Any:
    """The module or its attribute if that costs no deferred import, and otherwise a stand-in."""
    path = f"{module}.{name}" if name else module
    if is_deferred(module) and (early := early_torch.find(path)) is not None:
        return early

    def load() -> Any:
        loaded = module_named(module)
        if type(waiting := vars(loaded).get(name)) is Deferred:
            return waiting
        for each in packages.get(path, ()):
            with contextlib.suppress(ImportError):
                module_named(each)
        try:
            return functools.reduce(getattr, name.split("."), loaded) if name else loaded
        except AttributeError:
            return _load(path)

    if not is_deferred(module, name):
        return load()
    if module == "spawnloader":
        return Deferred(path, frozenset(["torch"]), load)
    stand_in = Deferred(path, frozenset([module.partition(".")[0]]), load)
    if name or not packages.get(path):
        when_imported(module, lambda: stand_in._settle_from(module, name))
    return stand_in


def pickled_value(package: str, data: bytes) -> Any:
    """For a constant of a deferred package, such as a torch.device."""
    if not is_deferred(package):
        return pickle.loads(data)
    stand_in = Deferred(package, frozenset([package]), lambda: pickle.loads(data))
    when_imported(package, lambda: settle(stand_in, pickle.loads(data)))
    return stand_in


def _forwarding(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: operation(resolved(self), *args, **kwargs)


class Deferred:
    __slots__ = ("_actions", "_load", "_needs", "_path", "_value")

    def __init__(self, path: str, needs: frozenset[str], load: Callable[[], Any]) -> None:
        for name, value in {"_path": path, "_needs": needs, "_load": load, "_actions": [], "_value": ABSENT}.items():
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

    def _settle_from(self, module: str, name: str) -> None:
        value = vars(sys.modules[module]).get(name, ABSENT) if name else sys.modules[module]
        if value is not ABSENT:
            settle(self, value)

    def __mro_entries__(self, _bases: Any) -> tuple[Any, ...]:
        return (resolved(self),)

    __call__ = _forwarding(lambda value, /, *args, **kwargs: value(*args, **kwargs))
    __setattr__ = _forwarding(setattr)
    __getitem__ = _forwarding(operator.getitem)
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


_OWN = frozenset([*Deferred.__slots__, "_settle_from", "__mro_entries__", "__reduce_ex__"])


def when_settled(value: Any, action: Callable[[Any], object]) -> None:
    """Calls the action with the real value, now or as soon as there is one."""
    if type(value) is not Deferred:
        action(value)
    elif value._value is not ABSENT:
        action(value._value)
    else:
        value._actions.append(action)


def hold(namespace: dict[str, Any], name: str, value: Any) -> None:
    """Binds a global. If the value is a stand-in, the global will get the real value."""
    namespace[name] = value
    if type(value) is Deferred:
        when_settled(value, lambda real: namespace.update({name: real}) if namespace.get(name) is value else None)


def settle(stand_in: Deferred, value: Any) -> None:
    object.__setattr__(stand_in, "_value", value)
    actions = stand_in._actions
    object.__setattr__(stand_in, "_actions", [])
    for action in actions:
        action(value)


def resolved(value: Any) -> Any:
    """The real value, which is imported now if need be."""
    if type(value) is not Deferred:
        return value
    if value._value is ABSENT:
        with contextlib.ExitStack() as stack:
            # These change the whole process, so only one thread enters them. Python's import lock holds the others.
            if _resolving.acquire(blocking=False):
                stack.callback(_resolving.release)
                stack.enter_context(noting_imports(f"the code uses {value._path}"))
                # A forked worker would have had the import behind it, so what the import draws must not count.
                stack.enter_context(random_state.preserved())
                stack.enter_context(muted())
            settle(value, resolved(value._load()))
    return value._value


def needs_of(value: Any, attributes: tuple[str, ...]) -> frozenset[str]:
    """The packages that reading these attributes of the value would import."""
    if type(value) is not Deferred or value._value is not ABSENT:
        return frozenset()
    paths = (".".join((value._path, *attributes[:count])) for count in range(len(attributes) + 1))
    return frozenset() if any(path in torch_names.EARLY_NAMES for path in paths) else value._needs
