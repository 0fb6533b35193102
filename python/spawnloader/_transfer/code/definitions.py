"""Reduces functions, classes and modules: by name where the receiver has the same thing, and otherwise by value.

`classes` takes classes apart. Functions are done here, because they must share the receiver's own namespaces.
"""

import copyreg
import functools
import linecache
import marshal
import operator
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from cloudpickle import cloudpickle

from spawnloader._core import definition_ids
from spawnloader._core.introspection import found_by_name, is_a, is_constant, is_module_machinery
from spawnloader._core.pickling import Call, is_immutable, is_static
from spawnloader._transfer.code import bytecode, classes, deferred, rebuild, script, sources
from spawnloader._transfer.code.baseline import CACHED_FUNCTION
from spawnloader._transfer.code.sources import Kind

_FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")
_MODULE_IDENTITY = ("__file__", "__package__", "__path__")
# Copying `random._inst`, as `from random import shuffle` would, gives every worker the same numbers.
_SINGLETONS = (
    *(("random", "_inst"), ("numpy.random.mtrand", "_rand"), ("torch", "default_generator"), ("loguru", "logger")),
    *(("os", "environ"), ("sys", "stdout"), ("sys", "stderr"), ("sys", "stdin")),
)
# IPython's own names in a notebook's namespace.
_SHELL_NAMES = frozenset(["In", "Out", "exit", "quit", "get_ipython", "open", "_", "__", "___", "_dh", "_ih", "_oh"])


class Definitions:
    """For one pickle."""

    def __init__(self, only_scripts: bool = False) -> None:
        self.catalogue = sources.Catalogue()
        # A child of multiprocessing imports the user's modules by itself, as it always has.
        self._only_scripts = only_scripts
        self.sent: dict[int, Any] = {}  # What has gone by value. Its number is good while it lives.
        self.modules: dict[str, None] = {}  # The user's modules that the receiver loads, in order.
        self._stand_ins: dict[Any, tuple[Any, Call]] = {}

    def reach(self, module: str) -> None:
        """Hears of each module that the receiver will import."""

    def saw_script(self, namespace: dict[str, Any], code: CodeType | None) -> None:
        """Hears of each function of a script, and with None of each script that is used as a module."""

    def saw_closure(self, contents: dict[str, Any]) -> None:
        """Hears of the values in the closure of each function that goes by value."""

    def lists_subclasses(self) -> bool:
        """Whether the receiver's code may ask a class for its subclasses."""
        return False

    def value_of(self, namespace: dict[str, Any], name: str) -> Any:
        """What to send for a global."""
        return namespace[name]

    def annotations_of(self, function: FunctionType) -> Any:
        """What to send for a function's annotations."""
        try:
            return dict(function.__annotations__)
        except Exception:  # From Python 3.14 they are evaluated only now.
            return {}

    def reduce(self, value: Any) -> Any:
        if is_a(value, type | FunctionType | CACHED_FUNCTION):
            if self.goes_by_name(value):
                self.reach(value.__module__)
                return definition_ids.reduce_by_name(value)
            if is_a(value, type):
                return self._reduce_class(value)
            return self._reduce_function(value) if is_a(value, FunctionType) else _reduce_cached(value)
        if is_a(value, ModuleType):
            return self._reduce_module(value)
        # cloudpickle knows how to send the other things that definitions are made of.
        reducer = cloudpickle.Pickler._dispatch_table.get(type(value))
        return reducer(value) if reducer else NotImplemented

    def reduce_builtin(self, function: BuiltinFunctionType) -> Any:
        """For a native function that the program has replaced in its module, and kept to call."""
        owner = function.__self__
        if function.__module__ is None or not (owner is None or is_a(owner, ModuleType)):
            return NotImplemented
        if getattr(sys.modules.get(function.__module__), function.__name__, function) is function:
            return NotImplemented
        return rebuild.unpatched, (function.__module__, function.__name__, ["__main__", *self.modules])

    def goes_by_name(self, definition: Any) -> bool:
        if not found_by_name(definition):
            return False
        kind = self.catalogue.kind(definition.__module__)
        if kind is Kind.SCRIPT:
            return False
        if is_a(definition, type):
            return True
        if kind is Kind.USER and not self._only_scripts:
            made_by_library = self.is_decorated_by_library(definition, definition.__module__, definition.__qualname__)
            return made_by_library or self.is_pristine(definition)
        # functools.wraps gives a user's patch the name of the function that it replaces.
        return kind is Kind.USER or not (type(definition) is FunctionType and self.catalogue.is_users(definition))

    def is_pristine(self, function: Any) -> bool:
        """Whether running its module's source gives this very function, with no state of its own."""
        if type(function) is not FunctionType or vars(function).keys() - {"__isabstractmethod__"}:
            return False
        code, module = function.__code__, self.catalogue.name_of(function.__globals__)
        if module is None or module != function.__module__ or self.catalogue.kind(module) is not Kind.USER:
            return False
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        return (
            code.co_freevars in ((), ("__class__",))
            and function.__qualname__.rpartition(".")[2] == code.co_name
            and all(map(is_constant, defaults))
            and code in self.catalogue.captured(module).definitions
        )

    def is_decorated_by_library(self, value: Any, module: str, qualified_name: str) -> bool:
        """The host's own run makes the same thing, and a copy might not work."""
        if qualified_name not in self.catalogue.captured(module).decorated or type(value) is CACHED_FUNCTION:
            return False
        if type(value) is FunctionType:
            # The decorator may also have returned the function itself, and only marked it.
            code = value.__code__
            return not self.catalogue.is_users(value) or (
                code in self.catalogue.captured(module).definitions
                and code.co_name == value.__name__
                and not code.co_freevars
                and all(map(is_constant, value.__defaults__ or ()))
            )
        return not (self.catalogue.is_users(type(value)) or is_constant(value))

    def _once(self, key: Any, keep: Any, make: Callable[[], Call]) -> Call:
        if key not in self._stand_ins:
            self._stand_ins[key] = keep, make()
        return self._stand_ins[key][1]

    def module_for(self, namespace: dict[str, Any]) -> Call:
        """Unpickles as the module that takes this namespace's place."""
        return self._once(id(namespace), namespace, lambda: self._describe(namespace))

    def _describe(self, namespace: dict[str, Any]) -> Call:
        if script.is_main(namespace):
            return Call(deferred.module_named, "__main__")
        name = self.catalogue.name_of(namespace)
        if name and self.catalogue.kind(name) is not Kind.SCRIPT:
            self.reach(name)
            return Call(deferred.module_named, name)
        identity = {key: namespace[key] for key in _MODULE_IDENTITY if type(namespace.get(key)) in (str, list)}
        return Call(rebuild.script_module, id(namespace), str(namespace.get("__name__")), name is not None, identity)

    def _reduce_module(self, module: ModuleType) -> Any:
        namespace = vars(module)
        name = self.catalogue.name_of(namespace)
        name = name or next((key for key, each in list(sys.modules.items()) if each is module), None)
        if name and self.catalogue.kind(name) is not Kind.SCRIPT:
            self.reach(name)
            return deferred.module_named, (name,)
        if type(module) is not ModuleType and not self.catalogue.is_users(type(module)):
            # A package's lazy stand-in for a module.
            return deferred.module_named, (module.__name__,)
        self.saw_script(namespace, None)
        values = {key: self.value_of(namespace, key) for key in all_names(namespace)}
        return (*self.module_for(namespace).__reduce__(), values or None, None, None, rebuild.bind)

    def _number(self, definition: Any) -> int:
        self.sent[id(definition)] = definition
        return definition_ids.number(definition)

    def _script_name(self, definition: Any) -> str | None:
        is_top_level = definition.__module__ in sources.MAIN_NAMES and found_by_name(definition)
        return definition.__qualname__ if is_top_level and self._only_scripts else None

    def _reduce_function(self, function: FunctionType) -> Any:
        namespace, code = function.__globals__, function.__code__
        module = self.module_for(namespace)
        values = {}
        if self.catalogue.kind_of_namespace(namespace) is Kind.SCRIPT:
            self.saw_script(namespace, code)
            found = bytecode.of(code)
            names = all_names(namespace) if found.reads_any_global else sorted(found.globals & namespace.keys())
            names = [name for name in names if not is_module_machinery(name, namespace[name])]
            values = {name: self.value_of(namespace, name) for name in names}
        # Cells start empty and are filled afterwards, which breaks cycles and keeps shared cells shared.
        cells, contents = [], {}
        for position, cell in enumerate(function.__closure__ or ()):
            cells.append(self._once(id(cell), cell, lambda: Call(rebuild.new_cell)))
            try:
                contents[position] = cell.cell_contents
            except ValueError:
                continue
        self.saw_closure({code.co_freevars[position]: value for position, value in contents.items()})
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        attributes["__annotations__"] = self.annotations_of(function)
        lines = self._once(code.co_filename, None, lambda: _lines_of(code.co_filename))
        arguments = (self._number(function), self._script_name(function), marshal.dumps(code), module)
        state = (attributes, dict(vars(function)), contents, module, values)
        return rebuild.new_function, (*arguments, tuple(cells), lines), state, None, None, rebuild.fill_function

    def _reduce_class(self, cls: type) -> Any:
        if is_static(cls):
            return cloudpickle._class_reduce(cls)  # It has ways to name the interpreter's own types.
        if is_immutable(cls) or type(cls) in copyreg.dispatch_table:
            return NotImplemented  # Made in C, or with a way of its own.
        if type(cls).__name__ == "PyCArrayType" and not found_by_name(cls):  # As ctypes makes for `c_char * 4`.
            return operator.mul, (vars(cls)["_type_"], vars(cls)["_length_"])
        make, arguments, body = classes.take_apart(cls, self.catalogue.is_users, self.lists_subclasses())
        header = (self._number(cls), self._script_name(cls), make, arguments)
        return rebuild.new_class, header, body, None, None, rebuild.fill_class


def all_names(namespace: dict[str, Any]) -> list[str]:
    names = [
        key for key, each in list(namespace.items()) if isinstance(key, str) and not is_module_machinery(key, each)
    ]
    if "_ih" in namespace:
        names = [name for name in names if name not in _SHELL_NAMES and not name.lstrip("_i").isdigit()]
    return names


def _lines_of(filename: str) -> Call:
    entry = linecache.cache.get(filename, ())
    if filename == script.current().path:
        return Call(rebuild.remember_lines, filename, script.current().text)
    if len(entry) == 4 and entry[1] is None:  # A notebook's cell.
        return Call(rebuild.remember_lines, filename, "".join(entry[2]))
    return Call(int)


def _reduce_cached(function: Any) -> Any:
    extras = {name: value for name, value in vars(function).items() if name != "cache_parameters"}
    return _cached, (function.__wrapped__, function.cache_parameters()), extras


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def singletons() -> dict[int, tuple[Any, ...]]:
    """The reductions of the objects that each process has one of, by id."""
    found = ((getattr(sys.modules.get(module), name, None), module, name) for module, name in _SINGLETONS)
    return {id(value): (deferred.attribute, (module, name)) for value, module, name in found if value is not None}
