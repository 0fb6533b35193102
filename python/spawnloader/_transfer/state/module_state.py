"""What may differ between one of the user's modules and a fresh run of its source."""

import abc
import enum
import sys
from collections.abc import Iterator
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from spawnloader._core.introspection import found_by_name, is_a, is_constant, is_dunder, is_module_machinery
from spawnloader._core.pickling import is_static
from spawnloader._transfer.code.definitions import Definitions

_MADE_WITH_THE_CLASS = ("_abc_impl", "_fields", "_field_defaults", "_is_protocol", "_is_runtime_protocol")


def find(module: ModuleType, code: Definitions) -> tuple[list[tuple[Any, list[str]]], set[str]]:
    """The module and each of its classes, with the names whose values travel. Also the names that the host makes."""
    namespace = dict(vars(module))
    name = namespace["__name__"]
    facts = code.catalogue.captured(name).facts
    imports_all = any(names == ("*",) for _, names in facts.imports)
    owners: list[tuple[Any, list[str]]] = []
    sent, made_by_host = [], set()
    for key, value in namespace.items():
        is_definition = is_a(value, type | FunctionType) and value.__name__ == key and code.goes_by_name(value)
        if (
            is_dunder(key)
            or code.is_decorated_by_library(value, name, key)
            or (is_definition and value.__module__ == name)
        ):
            made_by_host.add(key)
            if is_dunder(key) and not is_module_machinery(key, value):
                sent.append(key)
            if is_definition and is_a(value, type):
                owners += _classes(value, code)
        elif is_a(value, ModuleType) and (key in facts.aliases or value.__name__ == f"{name}.{key}"):
            if value.__name__.rpartition(".")[2] != key:
                sent.append(key)
        elif key.isidentifier() and not (
            is_definition and (key in facts.aliases or imports_all) and not code.catalogue.is_users(value)
        ):
            sent.append(key)
    return [*owners, (module, sent)], made_by_host


def _classes(cls: type, code: Definitions) -> Iterator[tuple[Any, list[str]]]:
    if issubclass(cls, enum.Enum) or is_static(cls):
        return
    # A library's metaclass keeps machinery in its classes, which a copy would break.
    ordinary = type(cls) in (type, abc.ABCMeta) or code.catalogue.is_users(type(cls))
    names = []
    for key, value in list(vars(cls).items()):
        if is_a(value, type) and value.__qualname__ == f"{cls.__qualname__}.{key}" and found_by_name(value):
            yield from _classes(value, code)
        elif functions := _functions_in(value):
            if any(_is_changed(function, cls, key, code) for function in functions):
                names.append(key)
        elif code.is_decorated_by_library(value, cls.__module__, f"{cls.__qualname__}.{key}"):
            continue
        elif not (is_dunder(key) or key in _MADE_WITH_THE_CLASS or _is_field(value)) and (ordinary or _is_data(value)):
            names.append(key)
    yield cls, names


def _functions_in(value: Any) -> list[FunctionType]:
    parts = [value]
    if type(value) in (staticmethod, classmethod):
        parts = [value.__func__]
    elif type(value) is property:
        parts = [value.fget, value.fset, value.fdel]
    return [part for part in parts if type(part) is FunctionType]


def _is_changed(function: FunctionType, cls: type, key: str, code: Definitions) -> bool:
    if code.is_decorated_by_library(function, cls.__module__, f"{cls.__qualname__}.{key}"):
        return False
    if code.is_pristine(function):
        return function.__qualname__ != f"{cls.__qualname__}.{function.__name__}" or not key.endswith(function.__name__)
    # dataclass and namedtuple write methods, and will write the same ones in the host.
    namespace = function.__globals__
    generated = function.__code__.co_filename == "<string>" and namespace is not vars(sys.modules["__main__"])
    return not generated and (
        code.catalogue.is_users(function)
        or not key.startswith("_")
        or ("__wrapped__" in vars(function) and not is_dunder(key))
    )


def _is_field(value: Any) -> bool:
    return is_a(value, MemberDescriptorType | GetSetDescriptorType) or type(value).__name__ == "_tuplegetter"


def _is_data(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_data, (*value, *value.values())))
    return all(map(_is_data, value)) if type(value) in (list, set) else is_constant(value)
