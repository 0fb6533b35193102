"""Gives a host torch's `Dataset`, `Subset`, `get_worker_info` and their like, without importing torch.

It runs only those definitions, from torch's own source. If torch is imported later, that import finds the module half
run and runs the rest, so the classes stay the same objects.
"""

import __future__

import ast
import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from spawnloader._compat import torch_names
from spawnloader._core.import_hooks import when_imported
from spawnloader._transfer import modules
from spawnloader._transfer.imports import statements


class _HalfRun:
    """An import finder and loader. It does without the bases in `importlib.abc`, which are slow to import."""

    def __init__(self, name: str, path: str) -> None:
        self._spec = importlib.util.spec_from_file_location(name, path, loader=self)  # type: ignore[arg-type]
        self.module = ModuleType(name)
        self.module.__file__ = self._path = path
        self._body: list[ast.stmt] = modules.compile_quietly(modules.read(path), path, ast.PyCF_ONLY_AST).body
        postpones = any(isinstance(each, ast.ImportFrom) and each.module == "__future__" for each in self._body)
        self._flags = __future__.annotations.compiler_flag * postpones
        names = torch_names.EARLY_DEFINITIONS[name]
        self._early = statements.needed(self._body, names, with_annotations=not postpones)
        if any(map(_is_torchs, self._early)):
            raise ImportError(f"this version of {name} needs torch for {names}")
        # After any import, a host records the state of the new modules, and this one must not be among them yet.
        imports = [each for each in self._body if each in self._early and isinstance(each, ast.Import | ast.ImportFrom)]
        exec(compile(ast.Module(list(imports), []), path, "exec", dont_inherit=True), vars(self.module))
        sys.modules[name] = self.module  # dataclasses looks there.
        try:
            self._run(is_early=True)
        finally:
            del sys.modules[name]
        sys.meta_path.insert(0, self)

    def _run(self, is_early: bool) -> None:
        tree = ast.Module([each for each in self._body if (each in self._early) == is_early], [])
        exec(compile(tree, self._path, "exec", self._flags, dont_inherit=True), vars(self.module))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return self._spec if name == self.module.__name__ else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self.module

    def exec_module(self, module: ModuleType) -> None:
        self._run(is_early=False)


def _is_torchs(node: ast.AST) -> bool:
    if isinstance(node, ast.ImportFrom):
        return node.level > 0 or str(node.module).partition(".")[0] == "torch"
    return isinstance(node, ast.Import) and any(each.name.partition(".")[0] == "torch" for each in node.names)


_half_run: dict[str, ModuleType | None] = {}
_waiting: dict[Callable[[], object], str] = {}


def module(name: str) -> ModuleType | None:
    """One of the modules in `torch_names.EARLY_DEFINITIONS`: the real one, or else the half-run one.

    None if torch has no source here, as in a frozen program, or is of a version that needs more.
    """
    if name in sys.modules or name in _half_run or "torch" in sys.modules:
        return loaded(name)
    spec = importlib.util.find_spec("torch")
    path = os.path.join(os.path.dirname((spec and spec.origin) or ""), *name.split(".")[1:]) + ".py"
    _half_run[name] = None
    with contextlib.suppress(OSError, ImportError, NameError):
        _half_run[name] = _HalfRun(name, path).module
        _notify(name)
    return _half_run[name]


def loaded(name: str) -> ModuleType | None:
    """The same, but only if it is there already."""
    return sys.modules.get(name) or _half_run.get(name)


def when_available(name: str, action: Callable[[], object]) -> Callable[[], None]:
    """Like `when_imported`, but the half-run module counts too."""
    _waiting[action] = name
    stop_watching = when_imported(name, lambda: _notify(name))
    if _half_run.get(name):
        _notify(name)

    def cancel() -> None:
        _waiting.pop(action, None)
        stop_watching()

    return cancel


def _notify(name: str) -> None:
    for action in [action for action, each in _waiting.items() if each == name]:
        del _waiting[action]
        action()


def find(path: str) -> Any:
    """The definition with this dotted name, or None if it needs torch."""
    home, name = torch_names.EARLY_NAMES.get(path, ("", ""))
    return getattr(module(home), name, None) if home else None
