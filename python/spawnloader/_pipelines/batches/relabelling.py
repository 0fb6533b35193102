"""Tells whether a `target_transform` only computes, so that it may run after a batch's images, or twice."""

import builtins
import dis
import functools
from types import BuiltinMethodType, CodeType, FunctionType
from typing import Any, cast

_BUILTINS = {name: getattr(builtins, name) for name in ("abs", "bool", "int", "len", "max", "min")}
# Without attributes, imports, assignments and inner functions, code can only apply operators and call what it names.
_OPERATIONS = (
    *("BINARY_", "BUILD_", "CALL", "COMPARE_OP", "CONTAINS_OP", "COPY", "EXTENDED_ARG", "IS_OP", "JUMP", "LIST_EXTEND"),
    *("LOAD_CONST", "LOAD_DEREF", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_SMALL_INT", "NOP", "NOT_TAKEN", "POP_", "PRECALL"),
    *("PUSH_NULL", "RESUME", "RETURN_CONST", "RETURN_VALUE", "SWAP", "TO_BOOL", "UNARY_"),
)


def only_computes(function: Any) -> bool:
    if type(function) is BuiltinMethodType:
        return function.__name__ in ("get", "__getitem__", "index") and _is_data(function.__self__)
    if type(function) is not FunctionType or not _has_only_expressions(function.__code__):
        return False
    names = cast(Any, function).__builtins__ | function.__globals__
    values = [names.get(name) for name in function.__code__.co_names if names.get(name) is not _BUILTINS.get(name)]
    try:
        values += [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        return False
    return all(map(_is_data, (*values, function.__defaults__, function.__kwdefaults__)))


@functools.lru_cache(maxsize=64)
def _has_only_expressions(code: CodeType) -> bool:
    return all(each.opname.startswith(_OPERATIONS) for each in dis.get_instructions(code))


def _is_data(value: Any, depth: int = 0) -> bool:
    """Whether no operator on it runs other code than Python's own."""
    if type(value) in (list, tuple, set, frozenset, dict):
        parts = (*value, *value.values()) if type(value) is dict else value
        return depth < 3 and all(_is_data(each, depth + 1) for each in parts)
    return type(value) in (type(None), bool, int, float, str)
