"""Finds the attributes and globals that the user's code passes whole to an imported module's functions."""

import ast
import collections
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spawnloader._transfer.code import top_level
from spawnloader._transfer.code.statements import dotted

_Sets = dict[str, set[str]]


class _Findings(NamedTuple):
    packages: _Sets  # For each imported name, where it comes from.
    arguments: _Sets  # For the first name of each callee, what it is passed.
    values: _Sets  # For each variable, attribute and parameter, what it may be set to.


def by_package(files: Iterable[tuple[str, str]]) -> _Sets:
    """For `pa.array(self.paths)` it gives `{"pyarrow": {".paths"}}`. A variable's name has no dot.

    The files, each a path and its text, share their globals, as a notebook's cells do. Names are followed through
    assignments and into the files' own functions. Scopes are not told apart, so it may find too much.
    """
    packages, arguments, values = (collections.defaultdict[str, set[str]](set) for _ in range(3))
    for file in files:
        for whole, part in zip((packages, arguments, values), _read(*file), strict=True):
            for name, found in part.items():
                whole[name] |= found
    passed: _Sets = collections.defaultdict(set)
    for callee in arguments.keys() & packages.keys():
        for package in packages[callee]:
            passed[package] |= arguments[callee]
    for names in passed.values():
        pending = list(names)
        while pending:
            pending += (new := values[pending.pop()] - names)
            names |= new
    return passed


@functools.lru_cache(maxsize=1024)
def _read(path: str, text: str) -> _Findings:
    found = _Findings(*(collections.defaultdict[str, set[str]](set) for _ in range(3)))
    try:
        tree = top_level.parsed(path, text).tree
    except (SyntaxError, ValueError):  # A notebook keeps the cells that failed, too.
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            for alias in node.names:
                module = getattr(node, "module", alias.name)
                found.packages[alias.asname or alias.name.partition(".")[0]].add(module.partition(".")[0])
        for target, value in _bindings(node):
            found.values[target].update(_names(value))
        if isinstance(node, ast.FunctionDef):
            _add_parameters(node, found.values)
        # The top level and constructors have run before the workers start, so their calls do not count.
        if isinstance(node, ast.FunctionDef | ast.Lambda) and getattr(node, "name", "") != "__init__":
            for call in ast.walk(node):
                if isinstance(call, ast.Call) and (callee := dotted(call.func)):
                    for argument in (*call.args, *(each.value for each in call.keywords)):
                        found.arguments[callee[0]].update(_names(argument))
    return found


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """A call binds each keyword, and each position under a name such as `load#0`."""
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield from ((name, node.value) for name in _names(target))
    elif isinstance(node, ast.Call):
        yield from ((each.arg, each.value) for each in node.keywords if each.arg)
        for callee in _names(node.func):
            yield from ((f"{callee.lstrip('.')}#{position}", each) for position, each in enumerate(node.args))


def _add_parameters(function: ast.FunctionDef, values: _Sets) -> None:
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args) if each.arg not in ("self", "cls")]
    for position, name in enumerate(names):
        values[name].add(f"{function.name}#{position}")


def _names(node: ast.expr) -> list[str]:
    """The variables and attributes whose whole value the expression may have, or hold in a tuple."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(_, name):
            return [f".{name}"]
        case ast.IfExp(_, first, second):
            return _names(first) + _names(second)
        case ast.BoolOp(_, parts) | ast.Tuple(parts):
            return [name for each in parts for name in _names(each)]
    return []
