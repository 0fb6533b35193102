"""Finds what the user's code does to native state, which no comparison can see: calls and imports for their effect.

A call counts if it is a statement by itself, and goes into a package with native code that is not known to keep no
such state. At a top level a host makes it again, as stock spawn would. Anywhere else it is a doubt.
"""

import ast
import copy
import functools
import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from spawnloader._core.introspection import ABSENT, attributes_of, is_a, is_constant, lookup, package_of
from spawnloader._transfer import modules, packages
from spawnloader._transfer.send import sources

# Parsing all of a large project would take seconds, so these find the files that are worth it.
_CALLS = re.compile(r"(?:^|[:;])[ \t]*([^\W\d][\w.]*)\(", re.MULTILINE)
_IMPORTS = re.compile(
    r"^[ \t]*(?:import[ \t]+([\w., \t]+)|from[ \t]+(\w[\w.]*)[ \t]+import[ \t]+([\w, \t]*))", re.MULTILINE
)
_MOST_MODULES_OF_A_PLUGIN = 40


class NativeCall(NamedTuple):
    package: str
    name: str
    path: str
    line: int
    function: FunctionType | None  # It makes the call, if a host may do that.


def native_calls(namespace: dict[str, Any]) -> Iterator[NativeCall]:
    text = sources.text_of(namespace)
    found = {path: package for path in _called_paths(text) if (package := _package_with_effect(path, namespace))}
    if not found:
        return
    tree, reached = sources.parse(text), sources.running_line(namespace)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            path = sources.dotted(call.func)
            is_top_level = "__file__" in namespace and any(node is each for each in tree.body)
            if path not in found or (is_top_level and reached is not None and node.lineno >= reached):
                continue
            # Data among its arguments is what it acts on, or may have changed since.
            values = (namespace.get(each.id) for each in ast.walk(call) if isinstance(each, ast.Name))
            can_repeat = is_top_level and all(is_constant(each) or _is_code(each) for each in values)
            function = function_of([node], namespace) if can_repeat else None
            yield NativeCall(
                found[path], ".".join(path), str(namespace.get("__file__", "a cell")), node.lineno, function
            )


def _is_code(value: Any) -> bool:
    return callable(value) or is_a(value, ModuleType)


@functools.lru_cache(maxsize=4096)
def _called_paths(text: str) -> list[tuple[str, ...]]:
    return [tuple(each.split(".")) for each in dict.fromkeys(_CALLS.findall(text))]


def _package_with_effect(path: tuple[str, ...], namespace: dict[str, Any]) -> str:
    """Empty if the call is known to change no native state, or if it is the user's own."""
    # A function may import the module for itself.
    value = namespace.get(path[0], sys.modules.get(path[0], ABSENT) if path[1:] else ABSENT)
    if value is ABSENT or (len(path) > 1 and not is_a(value, ModuleType)):
        return ""
    module = str(attributes_of(value).get("__name__") if path[1:] else package_of(value))
    name = ".".join((module.lstrip("_"), *(path[1:] or [str(getattr(value, "__name__", ""))])))
    if name in packages.NATIVE_EFFECTS:
        return packages.top(name)
    if module not in sys.modules or packages.is_known(module) or packages.is_process_bound(module):
        return ""
    callee = functools.reduce(lookup, path[1:], value)
    if is_a(callee, type | FunctionType) and modules.is_users_definition(callee):
        return ""
    if modules.is_users(module):  # It may hold an extension of the user's own.
        home = package_of(callee)
        return home if type(callee) is type(len) and not packages.is_known(home) else ""
    return packages.top(module) if packages.has_native_code(module) else ""


def function_of(statements: list[Any], namespace: dict[str, Any], result: str = "") -> FunctionType:
    """A function that runs these statements of a top level, and returns the variable of that name."""
    definition: Any = ast.parse(f"def statement(): return {result or None}").body[0]
    definition.body[:0] = copy.deepcopy(statements)
    code = modules.compile_quietly(ast.Module([definition], []), namespace["__file__"])
    return FunctionType(next(each for each in code.co_consts if type(each) is type(code)), namespace)


def maker_of(namespace: dict[str, Any], name: str, travelling: set[int]) -> FunctionType | None:
    """A function that makes this global as the top level did. None if other code may have changed it since.

    `travelling` holds the first lines of the file's functions that go to the worker.
    """
    if "__file__" not in namespace:
        return None

    def mentions(node: ast.AST) -> bool:
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            if first in travelling:
                return False
        return (isinstance(node, ast.Name) and node.id == name) or any(map(mentions, ast.iter_child_nodes(node)))

    def is_about_it(node: ast.stmt) -> bool:
        if isinstance(node, ast.Assign):
            return all(sources.dotted(each)[:1] == (name,) for each in node.targets)
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        return is_call and sources.dotted(node.value.func)[:1] == (name,)  # type: ignore[attr-defined]

    statements = list(filter(mentions, sources.parse(sources.text_of(namespace)).body))
    if not statements or not all(map(is_about_it, statements)) or not isinstance(statements[0], ast.Assign):
        return None
    if statements[-1].lineno >= (sources.running_line(namespace) or sys.maxsize):
        return None
    callees = (sources.dotted(each.func) for each in ast.walk(statements[0]) if isinstance(each, ast.Call))
    values = (functools.reduce(lookup, path[1:], namespace.get(path[0])) for path in callees if path)
    if any(is_a(each, type | FunctionType) and modules.is_users_definition(each) for each in values):
        return None
    return function_of(statements, namespace, name)


def imports_for_effect(namespace: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The installed modules that this one imports, and that may register something in native code.

    Each comes with the package that it may extend, or with "" if nothing else can be the reason to import it.
    """
    text = sources.text_of(namespace)
    for module, is_used in _imported(text):
        if module not in sys.modules or packages.has_no_import_effect(module) or packages.is_standard(module):
            continue
        if not (modules.is_users(module) or packages.is_process_bound(module)):
            yield from ((module, each) for each in (_extended_by(packages.top(module)) if is_used else [""]))


@functools.lru_cache(maxsize=4096)
def _imported(text: str) -> list[tuple[str, bool]]:
    """Each module, and whether the text mentions again what its import binds."""
    found = []
    for plain, source, names in _IMPORTS.findall(text):
        for words in filter(None, map(str.split, (plain or names or "*").split(","))):
            bound = re.escape(words[-1].partition(".")[0])
            is_used = words == ["*"] or len(re.findall(rf"\b{bound}\b", text)) > 1 + (source.partition(".")[0] == bound)
            found.append((source or words[0], is_used))
    return found


@functools.cache
def _extended_by(package: str) -> list[str]:
    """A small package that holds another with native code may be its plugin, as hdf5plugin is h5py's."""
    own = [attributes_of(each) for name, each in list(sys.modules.items()) if packages.top(name) == package]
    if len(own) > _MOST_MODULES_OF_A_PLUGIN:
        return []
    values = (each for namespace in own for each in list(namespace.values()) if is_a(each, ModuleType))
    held = {packages.top(str(attributes_of(each).get("__name__"))) for each in values} - {package, "numpy", "torch"}
    return sorted(each for each in held if not packages.is_standard(each) and packages.has_native_code(each))
