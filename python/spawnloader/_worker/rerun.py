"""Runs the top level of a user's module for its definitions, without repeating what it did to the world."""

import __future__

import ast
import os
import sys
import threading
from collections.abc import Container
from types import FrameType
from typing import Any

from spawnloader._transfer import rebuild, script, sources
from spawnloader._worker import output

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_TRUNC
_DESTRUCTIVE = frozenset(["os.chdir", "os.kill", "shutil.rmtree", "shutil.move", "spawnloader.iterate"])
_EFFECTS = _DESTRUCTIVE | {
    *("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.truncate", "os.utime"),
    *("os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.startfile", "os.system"),
    *("subprocess.Popen", "_winapi.CreateProcess", "_posixsubprocess.fork_exec", "shutil.copyfile", "socket.bind"),
    "open",
}

# Why statements were skipped, to add to an error that follows from it.
skipped: list[tuple[str, str]] = []  # With the module or file.
_state = threading.local()
_hooked = False


class _Blocked(BaseException):
    """Not an Exception, so that the statement cannot catch it and carry on as if the disk were full."""


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EFFECTS or (lenient := getattr(_state, "lenient", None)) is None:
        return
    if event == "open":
        path, _, flags = arguments
        if not flags & _WRITING or isinstance(path, int) or path == os.devnull:
            return
        if lenient and not (flags & os.O_TRUNC and os.path.isfile(path) and os.path.getsize(path)):
            return
    elif (lenient and event not in _DESTRUCTIVE) or (event == "os.mkdir" and os.path.isdir(arguments[0])):
        return
    if not _is_a_packages_import(sys._getframe(1)):
        raise _Blocked(event)


def _is_a_packages_import(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code is not _attempt.__code__:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def _refuse_to_spawn(start: Any) -> Any:
    """multiprocessing starts processes without an audit event in older Pythons."""

    def start_unless_rerunning(process: Any) -> Any:
        if getattr(_state, "lenient", None) is not None:
            raise _Blocked("multiprocessing")
        return start(process)

    return start_unless_rerunning


def _attempt(code: Any, namespace: dict[str, Any], lenient: bool) -> BaseException | None:
    before, _state.lenient = getattr(_state, "lenient", None), lenient
    try:
        exec(code, namespace)
    except BaseException as error:
        return error.with_traceback(None)
    finally:
        _state.lenient = before
    return None


def run(source: sources.Source, namespace: dict[str, Any], wanted: Container[tuple[str, str]]) -> None:
    """One statement at a time. One that writes a file, starts a process or raises is skipped."""
    global _hooked
    if not _hooked:
        from multiprocessing.process import BaseProcess

        _hooked = True
        sys.addaudithook(_audit)
        BaseProcess.start = _refuse_to_spawn(BaseProcess.start)  # type: ignore[method-assign]
    text = source.text or ""
    rebuild.remember_lines(source.path, text)
    tree: ast.Module = sources.compile_quietly(text, source.path, ast.PyCF_ONLY_AST)
    flags = sources.compile_quietly(tree, source.path).co_flags & __future__.annotations.compiler_flag
    namespace["__doc__"] = ast.get_docstring(tree, clean=False)
    with output.muted():
        for statement in tree.body:
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
                continue
            code = sources.compile_quietly(ast.Module([statement], []), source.path, flags)
            error = _attempt(code, namespace, lenient=False)
            if isinstance(error, _Blocked) and _is_needed(statement, source.name, wanted):
                # Loading a model or compiling a function writes caches, and the trainer cannot send the result.
                error = _attempt(code, namespace, lenient=True)
            if error is not None and not isinstance(error, _Blocked):
                skipped.append((source.path, f"{source.path}, line {statement.lineno}: {error!r}"))


def _is_needed(statement: ast.stmt, module: str, wanted: Container[tuple[str, str]]) -> bool:
    defines = any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in ast.walk(statement))
    return (defines and module != "__main__") or any(
        (module, name) in wanted for name in script.bound_names([statement])
    )
