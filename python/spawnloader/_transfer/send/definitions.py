"""Reduces functions, classes and modules: by name where the receiver has the same thing, and otherwise by value.

Its reductions suit both `pickle` and `writer.Writer`.
"""

import copyreg
import enum
import functools
import marshal
import operator
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

from spawnloader._compat import cloudpickle_internals
from spawnloader._core import bytecode, definition_ids
from spawnloader._core.introspection import attributes_of, found_by_name, is_a, is_constant, is_module_machinery
from spawnloader._core.pickling import Call, is_immutable, is_static
from spawnloader._transfer import caches, instances, modules
from spawnloader._transfer.imports import deferred
from spawnloader._transfer.receive import rebuild, user_modules
from spawnloader._transfer.send import classes

DEFINITIONS = (type, FunctionType, caches.CACHED_FUNCTION)
_FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")
_MODULE_IDENTITY = ("__name__", "__file__", "__package__", "__path__", "__doc__", "__cached__")
# IPython's own names in a notebook's namespace.
_SHELL_NAMES = frozenset(["In", "Out", "exit", "quit", "get_ipython", "open", "_", "__", "___", "_dh", "_ih", "_oh"])
_NOTHING = (int, ())


class Lazy:
    """Its reduction is made only when the writer gets to it."""

    def __init__(self, reduce: Callable[..., Any], *arguments: Any) -> None:
        self._reduce, self._arguments = reduce, arguments

    def __reduce__(self) -> Any:
        return self._reduce(*self._arguments)


class Definitions:
    """For one program or pickle."""

    def __init__(self, only_scripts: bool = False) -> None:
        # A child of multiprocessing imports the user's modules by itself, as it always has.
        self._only_scripts = only_scripts
        self.sent: dict[int, Any] = {}  # What has gone by value. Its number is good while it lives.
        self.namespaces: dict[int, tuple[dict[str, Any], Call]] = {}
        self._wanted: dict[tuple[int, str], dict[str, Any]] = {}
        self._bound: set[tuple[int, str]] = set()
        self._depth = 0

    def want(self, namespace: dict[str, Any], name: str) -> None:
        """Has this global sent, once the definition that is being written is whole."""
        is_new = (id(namespace), name) not in self._bound
        if is_new and name in namespace and not is_module_machinery(name):
            self._wanted[id(namespace), name] = namespace

    def want_all(self, namespace: dict[str, Any]) -> None:
        for name in all_names(namespace):
            self.want(namespace, name)

    def saw_code(self, namespace: dict[str, Any], code: CodeType) -> None:
        """Hears of each function whose globals go by value."""
        names = bytecode.of(code)
        if names.reads_any_global:
            self.want_all(namespace)
        for name in sorted(names.globals):
            self.want(namespace, name)

    def saw_module(self, namespace: dict[str, Any]) -> None:
        """Hears of each module that goes by value, and that code may do anything with."""
        self.want_all(namespace)

    def value_of(self, namespace: dict[str, Any], name: str) -> Any:
        """What to send for a global."""
        return namespace[name]

    def annotations_of(self, function: FunctionType) -> Any:
        try:
            return function.__annotations__
        except Exception:  # From Python 3.14 they are evaluated only now.
            return {}

    def bindings(self) -> tuple[Any, ...]:
        """The reduction that binds the wanted globals. Data comes last, since loading it may run the code."""
        wanted, self._wanted = self._wanted, {}
        found = ((namespace, name, namespace.get(name)) for (_, name), namespace in wanted.items())
        ordered = sorted(
            found, key=lambda each: not (is_constant(each[2]) or is_a(each[2], (*DEFINITIONS, ModuleType)))
        )
        steps = [Lazy(self._bind, namespace, name) for namespace, name, _ in ordered]
        return (len, ([*steps, Lazy(self.bindings)],)) if steps else _NOTHING

    def _bind(self, namespace: dict[str, Any], name: str) -> tuple[Any, ...]:
        if (id(namespace), name) in self._bound or name not in namespace:
            return _NOTHING
        self._bound.add((id(namespace), name))
        return user_modules.bind, (self.module_for(namespace), name, self.value_of(namespace, name))

    def _enter(self) -> tuple[Any, ...]:
        self._depth += 1
        return _NOTHING

    def _leave(self) -> tuple[Any, ...]:
        self._depth -= 1
        return _NOTHING if self._depth else self.bindings()

    def _then_globals(self, step: Call) -> tuple[Any, ...]:
        """A global may be an instance of the class that is being made, so it waits until all methods are there."""
        return Lazy(self._enter), step, Lazy(self._leave)

    def reduce(self, value: Any) -> Any:
        """NotImplemented for a definition that goes by name, and for what is no definition nor a part of one."""
        kind = type(value)
        if issubclass(kind, DEFINITIONS):
            if self.goes_by_name(value):
                return definition_ids.reduce_by_name(value) if self._only_scripts else NotImplemented
            if issubclass(kind, type):
                return self._reduce_class(value)
            return self._reduce_function(value) if kind is FunctionType else _reduce_cached(value)
        if issubclass(kind, ModuleType):
            return self._reduce_module(value)
        if kind is CellType:
            return rebuild.new_cell, (), _contents_of(value), None, None, rebuild.fill_cell
        if issubclass(kind, enum.Enum) and not self.goes_by_name(kind) and (base := instances.base_of(kind)):
            _, arguments, state, *_ = instances.reduce(value, base)
            return rebuild.new_member, (value._name_, arguments), state, None, None, rebuild.fill_member
        reducer = cloudpickle_internals.reducer_for(kind) if self._only_scripts else None
        return reducer(value) if reducer else NotImplemented

    def goes_by_name(self, definition: Any) -> bool:
        if not found_by_name(definition) or self._goes_by_value(definition.__module__):
            return False
        # functools.wraps gives a user's patch the name of the function that it replaces.
        function = caches.function_of(definition) if type(definition) is caches.CACHED_FUNCTION else definition
        is_users = type(function) is FunctionType and modules.is_users_definition(function)
        return not is_users or (self._only_scripts and modules.is_users(definition.__module__))

    def _goes_by_value(self, module: str) -> bool:
        if not self._only_scripts or module in modules.MAIN_NAMES or not modules.is_users(module):
            return modules.is_users(module)
        namespace = attributes_of(sys.modules.get(module))
        is_running = any(each.f_globals is namespace and each.f_code.co_name == "<module>" for each in modules.frames())
        return is_running or "__file__" not in namespace

    def module_for(self, namespace: dict[str, Any]) -> Call:
        """Loads as the module that takes this namespace's place."""
        if id(namespace) not in self.namespaces:
            name = modules.name_of(namespace)
            if name and not self._goes_by_value(name):
                return self.installed_module(name)
            identity = {key: namespace[key] for key in _MODULE_IDENTITY if key in namespace}
            identity = {key: each if is_constant(each) else list(each) for key, each in identity.items()}
            self.namespaces[id(namespace)] = namespace, Call(user_modules.make, key_of(namespace), name, identity)
        return self.namespaces[id(namespace)][1]

    def installed_module(self, name: str) -> Call:
        return Call(deferred.module_named, name)

    def _reduce_module(self, module: ModuleType) -> Any:
        namespace = attributes_of(module)
        name = modules.name_of(namespace) or next(
            (key for key, each in list(sys.modules.items()) if each is module), ""
        )
        is_ordinary = type(module) is ModuleType or is_a(module, user_modules.UserModule)
        if not name and not is_ordinary and not modules.is_users_definition(type(module)):
            name = module.__name__  # A package's lazy stand-in for a module.
        if name and not self._goes_by_value(name):
            return self.installed_module(name).__reduce__()
        self.saw_module(namespace) if is_ordinary else self.want_all(namespace)
        steps = self._then_globals(Call(int) if is_ordinary else Call(setattr, module, "__class__", type(module)))
        return *self.module_for(namespace).__reduce__(), steps, None, None, rebuild.ignore

    def _header(self, definition: Any) -> tuple[int, str | None]:
        self.sent[id(definition)] = definition
        is_top_level = self._only_scripts and definition.__module__ in modules.MAIN_NAMES and found_by_name(definition)
        return definition_ids.number(definition), definition.__qualname__ if is_top_level else None

    def _reduce_function(self, function: FunctionType) -> Any:
        namespace, code = function.__globals__, function.__code__
        module = self.module_for(namespace)
        if id(namespace) in self.namespaces:
            self.saw_code(namespace, code)
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        attributes |= {"__annotations__": self.annotations_of(function), "__dict__": vars(function) or {}}
        arguments = (*self._header(function), marshal.dumps(code), module, function.__closure__)
        steps = self._then_globals(Call(rebuild.fill_function, function, attributes))
        return rebuild.new_function, arguments, steps, None, None, rebuild.ignore

    def _reduce_class(self, cls: Any) -> Any:
        if is_static(cls) and cls.__module__ == "builtins":
            return cloudpickle_internals.reduce_interpreters_class(cls)
        if type(cls).__name__ == "PyCArrayType" and not found_by_name(cls):  # As ctypes makes for `c_char * 4`.
            return operator.mul, (vars(cls)["_type_"], vars(cls)["_length_"])
        if is_static(cls) or is_immutable(cls) or instances.is_native(cls):
            return NotImplemented
        if type(cls) in copyreg.dispatch_table:
            return copyreg.dispatch_table[type(cls)](cls)
        parts = classes.take_apart(cls)
        steps = (
            *self._then_globals(Call(rebuild.set_attributes, cls, parts.code)),
            *(Call(rebuild.set_attributes, cls, {name: value}) for name, value in parts.data.items()),
            Call(rebuild.finish_class, cls, parts.registrations),
        )
        metaclass: Any = type(cls)
        if instances.is_native(metaclass) and not found_by_name(
            metaclass
        ):  # Those of ctypes have no name to import them by.
            metaclass = next((Call(type, base) for base in cls.__bases__ if type(base) is metaclass), metaclass)
        arguments = (*self._header(cls), metaclass, cls.__name__, cls.__bases__, parts.namespace)
        return rebuild.new_class, arguments, steps, None, None, rebuild.ignore


def reduce_builtin(function: BuiltinFunctionType) -> Any:
    """By its name in its module, even if the program has replaced it there and kept it to call."""
    owner, module = function.__self__, sys.modules.get(function.__module__ or "")
    if getattr(module, function.__name__, None) is function:
        return function.__module__, function.__name__
    if module is not None and (owner is None or is_a(owner, ModuleType)) and hasattr(module, function.__name__):
        return rebuild.unpatched, (function.__module__, function.__name__)
    return function.__reduce__()


def key_of(namespace: dict[str, Any]) -> int:
    """Names it for the receiver. It is odd, so that it is not taken for an id that the program holds."""
    return id(namespace) + 1


def all_names(namespace: dict[str, Any]) -> list[str]:
    names = [key for key in list(namespace) if isinstance(key, str) and not is_module_machinery(key)]
    if "_ih" in namespace:
        names = [name for name in names if name not in _SHELL_NAMES and not name.lstrip("_i").isdigit()]
    return names


def _contents_of(cell: CellType) -> tuple[Any] | None:
    try:
        return (cell.cell_contents,)
    except ValueError:
        return None


def _reduce_cached(function: Any) -> Any:
    extras = {name: value for name, value in vars(function).items() if name != "cache_parameters"}
    make = functools.partial(rebuild.new_cached, **function.cache_parameters())
    state = extras, caches.items(function)
    return make, (caches.function_of(function),), state, None, None, rebuild.fill_cached
