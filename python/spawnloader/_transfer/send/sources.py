"""The source of the script and of the user's modules. It is read for analysis: no definition is made from it."""

import ast
import functools
import sys
from typing import Any, TypeGuard

from spawnloader._core.introspection import attributes_of
from spawnloader._transfer import modules


def text_of(namespace: dict[str, Any]) -> str:
    """A notebook's cells count as one text. It is empty if there is no source."""
    if isinstance(path := namespace.get("__file__"), str) and path.endswith(".py"):
        return _read(path, id(namespace), id(namespace.get("__spec__")))
    history = namespace.get("_ih")  # IPython keeps every cell.
    cells = history if isinstance(history, list) else ()
    return "\n".join(cell for cell in cells if isinstance(cell, str) and parse(cell).body)


@functools.lru_cache(maxsize=4096)
def _read(path: str, *_version: int) -> str:
    """Once, because the file may be edited while the job runs."""
    try:
        return modules.read(path)
    except (OSError, SyntaxError, ValueError):
        return ""


@functools.lru_cache(maxsize=256)
def parse(text: str) -> ast.Module:
    try:
        tree: ast.Module = modules.compile_quietly(text, "<source>", ast.PyCF_ONLY_AST)
    except (SyntaxError, ValueError):
        return ast.Module([], [])
    return tree


def running_line(namespace: dict[str, Any]) -> int | None:
    """Where the module's top level is, if it has not finished."""
    path = namespace.get("__file__")
    frames = (
        each for each in modules.frames() if each.f_code.co_name == "<module>" and each.f_code.co_filename == path
    )
    return next((each.f_lineno for each in frames), None)


def is_main_guard(statement: ast.AST) -> TypeGuard[ast.If]:
    return isinstance(statement, ast.If) and any(
        isinstance(node, ast.Compare)
        and isinstance(node.ops[0], ast.Eq | ast.Is | ast.In)
        and any(isinstance(part, ast.Name) and part.id == "__name__" for part in ast.walk(node))
        and any(isinstance(part, ast.Constant) and part.value == "__main__" for part in ast.walk(node))
        for node in ast.walk(statement.test)
    )


def script_is_inside_guard() -> bool:
    """Whether the script's top level can be run again without doing what it is doing now."""
    main = attributes_of(sys.modules["__main__"])
    guards = [each for each in parse(text_of(main)).body if is_main_guard(each)] if "__file__" in main else []
    line = running_line(main)
    return any(line is None or guard.lineno <= line <= (guard.end_lineno or 0) for guard in guards)


def dotted(node: ast.AST) -> tuple[str, ...]:
    """The names in `a.b.c`, or nothing for any other expression."""
    if isinstance(node, ast.Attribute):
        return (start := dotted(node.value)) and (*start, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()
