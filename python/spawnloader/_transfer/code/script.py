"""What is known about `__main__`: its source, its guard and what its code names."""

import ast
import functools
import itertools
import sys
from types import CodeType, FunctionType
from typing import Any

from spawnloader._transfer.code import bytecode, registrations, sources, statements, top_level


def is_main(namespace: dict[str, Any]) -> bool:
    main = vars(sys.modules["__main__"])
    if namespace is main:
        return True
    # In a child of multiprocessing, the script's functions keep the globals that they were first run with.
    path = namespace.get("__file__")
    return namespace.get("__name__") == "__mp_main__" and path is not None and path == main.get("__file__")


class Script:
    def __init__(self, path: str | None) -> None:
        self.path = path or ""
        self.version = next(_versions)
        try:
            self.top_level = top_level.parsed(self.path, sources.read(path) if path else "")
            self._facts = bytecode.of_all([sources.compile_quietly(self.top_level.tree, self.path)])
        except (OSError, SyntaxError, ValueError):
            self.top_level, self._facts = top_level.parsed(self.path, ""), bytecode.CodeNames()
        self.text = self.top_level.text
        self._guards = [each for each in self.top_level.tree.body if statements.is_main_guard(each)]

    @functools.cached_property
    def names_changed_under_guard(self) -> frozenset[str]:
        """The globals that may no longer be as the statements outside the guard left them."""
        block = statements.Block([part for guard in self._guards for part in guard.body])
        calls = (each for guard in self._guards for each in ast.walk(guard) if isinstance(each, ast.Call))
        paths = [statements.dotted(each) for each in calls]
        set_by_method = (path[0] for path in paths if len(path) > 1 and registrations.is_setter_name(path[-1]))
        return frozenset(set_by_method).union(*(each.binds for each in block.statements), self._facts.stored_globals)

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
        return [bytecode.of(code) for code in (*map(_compile_cell, self.texts()), *codes) if code is not None]

    def texts(self) -> list[str]:
        """The script's source, or else a notebook's cells."""
        if self.text:
            return [self.text]
        history = vars(sys.modules["__main__"]).get("_ih")  # IPython keeps every cell.
        return [cell for cell in history if isinstance(cell, str)] if isinstance(history, list) else []


def _is_function_of(value: Any, namespace: dict[str, Any]) -> bool:
    return type(value) is FunctionType and value.__globals__ is namespace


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
