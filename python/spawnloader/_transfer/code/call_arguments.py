"""Finds the attributes and globals that the user's code passes whole to an imported module's functions."""

import ast
import collections
import contextlib
import functools

from spawnloader._transfer.code import sources
from spawnloader._transfer.code.statements import dotted


@functools.lru_cache(maxsize=1024)
def by_package(text: str) -> dict[str, set[str]]:
    """For `pa.array(self.paths)` it gives `{"pyarrow": {".paths"}}`. A variable's name has no dot.

    The top level and constructors have run before the workers start, so their calls do not count.
    """
    nodes: list[ast.AST] = []
    with contextlib.suppress(SyntaxError, ValueError):  # A notebook keeps the cells that failed, too.
        nodes += ast.walk(sources.compile_quietly(text, "<source>", ast.PyCF_ONLY_AST))
    packages: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            for alias in node.names:
                module = getattr(node, "module", alias.name)
                packages[alias.asname or alias.name.partition(".")[0]] = module.partition(".")[0]
    found = collections.defaultdict(set)
    functions = (each for each in nodes if isinstance(each, ast.FunctionDef | ast.Lambda))
    for node in (node for each in functions if getattr(each, "name", "") != "__init__" for node in ast.walk(each)):
        if isinstance(node, ast.Call) and (callee := dotted(node.func)) and callee[0] in packages:
            for argument in (*node.args, *(each.value for each in node.keywords)):
                if isinstance(argument, ast.Attribute):
                    found[packages[callee[0]]].add(f".{argument.attr}")
                elif isinstance(argument, ast.Name):
                    found[packages[callee[0]]].add(argument.id)
    return dict(found)
