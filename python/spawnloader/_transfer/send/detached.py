"""Copies a framework's small function, such as one that seeds workers, so that a host need not import the framework."""

import functools
from types import FunctionType, ModuleType
from typing import Any

from spawnloader._core import bytecode
from spawnloader._core.introspection import attributes_of, is_a, is_constant, package_of
from spawnloader._transfer import modules, packages

_MOST_FUNCTIONS = 8


class _Attached(Exception):  # noqa: N818
    """The function uses a class, an object or a module of its package, or may change one of its globals."""


def detached(function: Any) -> Any:
    """The function itself, if it is the user's or cannot do without its package."""
    if type(function) is functools.partial and (inner := detached(function.func)) is not function.func:
        return functools.partial(inner, *function.args, **function.keywords)
    if type(function) is not FunctionType or modules.is_users_definition(function):
        return function
    package = packages.top(str(function.__globals__.get("__name__")))
    try:
        return _copy(function, package, {}) if packages.has_no_import_effect(package) else function
    except _Attached:
        return function


def _copy(function: FunctionType, package: str, copies: dict[FunctionType, FunctionType]) -> FunctionType:
    if function in copies:
        return copies[function]
    names = bytecode.of(function.__code__)
    is_open = names.reads_any_global or names.stores_globals or function.__closure__ or vars(function)
    imports = [each for each in names.imports if packages.top(each.module) in ("", package)]
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    if is_open or imports or not is_constant(defaults) or len(copies) == _MOST_FUNCTIONS:
        raise _Attached
    namespace: dict[str, Any] = {"__name__": f"a copy of {function.__module__}"}
    copy = copies[function] = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in names.globals & function.__globals__.keys():
        value = function.__globals__[name]
        if is_a(value, ModuleType):
            home = packages.top(str(attributes_of(value).get("__name__")))
        else:
            home = package_of(value if is_a(value, type | FunctionType) else type(value))
        if type(value) is FunctionType and home == package:
            value = _copy(value, package, copies)
        elif home == package or (home == "builtins" and not is_constant(value)):
            raise _Attached
        namespace[name] = value
    return copy
