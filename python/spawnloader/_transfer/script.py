"""What is known about `__main__`: its source, its guard and what its code names."""

import ast
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, TypeGuard

from spawnloader._transfer import bytecode, sources


def is_main(namespace: dict[str, Any]) -> bool:
    main = vars(sys.modules["__main__"])
    if namespace is main:
        return True
    # In a child of multiprocessing, the script's functions keep the globals that they were first run with.
    path = namespace.get("__file__")
    return namespace.get("__name__") == "__mp_main__" and path is not None and path == main.get("__file__")


def _is_guard(statement: ast.stmt) -> TypeGuard[ast.If]:
    if not isinstance(statement, ast.If):
        return False
    return any(
        isinstance(node, ast.Compare)
        and isinstance(node.ops[0], ast.Eq | ast.Is | ast.In)
        and any(isinstance(part, ast.Name) and part.id == "__name__" for part in ast.walk(node))
        and any(isinstance(part, ast.Constant) and part.value == "__main__" for part in ast.walk(node))
        for node in ast.walk(statement.test)
    )


def bound_names(statements: Iterable[ast.AST]) -> Iterator[str]:
    """The names that these statements bind in their own scope."""
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif not isinstance(node, ast.Lambda | ast.comprehension):
            yield from bound_names(ast.iter_child_nodes(node))


class Script:
    def __init__(self, path: str | None) -> None:
        self.path = path or ""
        self.version = next(_versions)
        try:
            self.text = sources.read(path) if path else ""
            self._tree: ast.Module = sources.compile_quietly(self.text, self.path, ast.PyCF_ONLY_AST)
            self._facts = bytecode.of_all([sources.compile_quietly(self._tree, self.path)])
        except (OSError, SyntaxError, ValueError):
            self.text, self._tree, self._facts = "", ast.Module([], []), bytecode.CodeNames()
        self._guards = [statement for statement in self._tree.body if _is_guard(statement)]
        outside = [statement for statement in self._tree.body if statement not in self._guards]
        self.top_level_names = frozenset(bound_names(outside))
        self.names_under_guard = frozenset(bound_names(part for guard in self._guards for part in guard.body))
        self.callback_names = frozenset(_callback_names(outside))

    def is_inside_guard(self) -> bool:
        """Whether the script's top level can be run again without doing what it is doing now."""
        lines = [
            frame.f_lineno
            for frame in sources.frames()
            if frame.f_code.co_name == "<module>" and frame.f_code.co_filename == self.path
        ]
        inside = (any(guard.lineno <= line <= (guard.end_lineno or 0) for guard in self._guards) for line in lines[-1:])
        return bool(self._guards) and all(inside)

    def facts(self) -> list[bytecode.CodeNames]:
        if self.text:
            return [self._facts]
        namespace = vars(sys.modules["__main__"])
        codes = [frame.f_code for frame in sources.frames() if frame.f_globals is namespace]
        codes += [each.__code__ for each in list(namespace.values()) if _is_function_of(each, namespace)]
        history = namespace.get("_ih")  # IPython keeps every cell.
        cells = [_compile_cell(cell) for cell in history if isinstance(cell, str)] if isinstance(history, list) else []
        return [bytecode.of(code) for code in (*cells, *codes) if code is not None]


def _is_function_of(value: Any, namespace: dict[str, Any]) -> bool:
    return type(value) is FunctionType and value.__globals__ is namespace


def _callback_names(statements: list[ast.stmt]) -> Iterator[str]:
    """The names in calls that may register a function, as `codecs.register(find)` does."""
    for statement in statements:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            for argument in statement.value.args:
                if isinstance(argument, ast.Lambda):
                    yield from (node.id for node in ast.walk(argument) if isinstance(node, ast.Name))
                elif isinstance(argument, ast.Name) and argument.id in _functions(statements):
                    yield argument.id
        elif isinstance(statement, ast.FunctionDef) and statement.decorator_list:
            yield statement.name


def _functions(statements: list[ast.stmt]) -> set[str]:
    return {statement.name for statement in statements if isinstance(statement, ast.FunctionDef)}


@functools.lru_cache(maxsize=4096)
def _compile_cell(cell: str) -> CodeType | None:
    try:
        code: CodeType = sources.compile_quietly(cell, "<cell>", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError):
        return None
    return code


_versions = itertools.count(1)
_read: dict[str | None, tuple[CodeType | None, Script]] = {}


def current() -> Script:
    """Read once for each run of it: IPython's %run may start an edited script in the same process."""
    main = vars(sys.modules["__main__"])
    path = main["__file__"] if isinstance(main.get("__file__"), str) else None
    codes = (frame.f_code for frame in sources.frames() if frame.f_globals is main)
    running = next((code for code in codes if code.co_name == "<module>" and code.co_filename == path), None)
    if path not in _read or (running is not None and _read[path][0] is not running):
        _read[path] = running, Script(path)
    return _read[path][1]
