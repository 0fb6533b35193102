"""Sorts modules into three kinds, and captures the source of the user's own."""

import ast
import contextlib
import csv
import enum
import functools
import glob
import importlib.util
import itertools
import os
import re
import sys
import sysconfig
import threading
import warnings
import weakref
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from spawnloader._core.introspection import attributes_of
from spawnloader._transfer.code import bytecode
from spawnloader._transfer.plan import Source

MAIN_NAMES = ("__main__", "__mp_main__")
# Too large, or too close to us, to be treated as the user's even in a source checkout.
ALWAYS_INSTALLED = frozenset(["cloudpickle", "numpy", "spawnloader", "torch"])
_STANDARD_LIBRARY = os.path.normcase(os.path.realpath(sysconfig.get_path("stdlib"))) + os.sep


class Kind(enum.Enum):
    INSTALLED = "the host imports it by itself"
    USER = "the host runs source that the trainer captured, and then takes the trainer's values"
    SCRIPT = "the host cannot or must not run it, so what it defines goes by value"


class Captured:
    def __init__(self, module: ModuleType, name: str, text: str | None) -> None:
        self.spec = vars(module).get("__spec__")
        self.module = weakref.ref(module)
        search_path = vars(module).get("__path__")
        path = vars(module)["__file__"]
        self.source = Source(name, path, text, search_path and list(search_path), next(_versions))
        self.code = compile_quietly(text or "", path)

    @functools.cached_property
    def facts(self) -> bytecode.CodeNames:
        return bytecode.of_all([self.code])

    @functools.cached_property
    def definitions(self) -> frozenset[CodeType]:
        return frozenset(bytecode.nested(self.code))

    @functools.cached_property
    def decorated(self) -> frozenset[str]:
        """The qualified names of the functions and methods that have a decorator."""
        return frozenset(_decorated(compile_quietly(self.source.text or "", self.source.path, ast.PyCF_ONLY_AST), ""))


def _decorated(node: ast.AST, prefix: str) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from [prefix + child.name] if child.decorator_list else []
        elif isinstance(child, ast.stmt | ast.ExceptHandler):
            yield from _decorated(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)


_versions = itertools.count(1)
_captured: dict[str, Captured] = {}


def compile_quietly(source: Any, path: str, flags: int = 0) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python gave these when it first compiled the file.
        return compile(source, path, "exec", flags, dont_inherit=True)


def read(path: str) -> str:
    with open(path, "rb") as file:
        return importlib.util.decode_source(file.read())


def frames() -> Iterator[FrameType]:
    """Those of this thread and of the main thread."""
    main = threading.main_thread().ident
    tops = [sys._getframe(1), *([] if main == threading.get_ident() else [sys._current_frames().get(main or 0)])]
    for frame in tops:
        while frame is not None:
            yield frame
            frame = frame.f_back


@functools.cache
def is_installed_file(path: str) -> bool:
    if path.startswith(("<frozen", getattr(sys, "_MEIPASS", "<frozen"))):  # That is the folder of a PyInstaller bundle.
        return True
    with contextlib.suppress(OSError):  # Some drives cannot resolve a path, or a long one.
        path = os.path.realpath(path)
    path = os.path.normcase(path)
    return path.startswith(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


def is_users_file(module: str, path: object) -> bool:
    return isinstance(path, str) and path.endswith(".py") and not (is_installed_file(path) or _is_library(module))


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    path = attributes_of(sys.modules.get(package)).get("__file__")
    return package in ALWAYS_INSTALLED or (isinstance(path, str) and _is_library_at(package, path))


@functools.cache
def _is_library_at(package: str, path: str) -> bool:
    """Whether a package outside site-packages is a library all the same.

    It is if an installer put it there, as `pip install --target` does, or if it takes over its own import. An editable
    installation is the user's own code, and its record lists no source.
    """
    stem = os.path.dirname(path) if os.path.basename(path).startswith("__init__.") else path
    if os.path.basename(stem) in _installed_in(os.path.dirname(stem)):
        return True
    try:
        text = read(path) if path.endswith(".py") else ""
    except (OSError, SyntaxError, ValueError):
        return False
    own_name = rf"""(__name__|["']{re.escape(package)}["'])"""
    return bool(
        re.search(rf"sys\.modules(\[{own_name}\]\s*=[^=]|\.pop\({own_name})|del sys\.modules\[{own_name}", text)
    )


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    """The files and folders there that belong to a distribution."""
    names: set[str] = set()
    for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "RECORD")):
        with contextlib.suppress(OSError), open(record, encoding="utf-8", errors="replace", newline="") as file:
            names.update(row[0].partition("/")[0] for row in csv.reader(file) if row)
    return frozenset(names)


class Catalogue:
    """The kinds of modules at one moment."""

    def __init__(self) -> None:
        # Not the frames themselves: this one would hold itself, and with it the iterator, until a collection.
        stack = [(frame.f_code, frame.f_globals) for frame in frames()]
        self._running = {id(namespace) for code, namespace in stack if code.co_name == "<module>"}
        self.on_stack = {name for _, namespace in stack if isinstance(name := namespace.get("__name__"), str)}
        self._kinds: dict[str, Kind] = {}

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = self._classify(name)
        return self._kinds[name]

    def name_of(self, namespace: dict[str, Any]) -> str | None:
        """The name of the module whose globals these are."""
        name = namespace.get("__name__")
        if isinstance(name, str) and getattr(sys.modules.get(name), "__dict__", None) is namespace:
            return name
        return None

    def kind_of_namespace(self, namespace: dict[str, Any]) -> Kind:
        name = self.name_of(namespace)
        return self.kind(name) if name else Kind.SCRIPT

    def is_users(self, definition: Any) -> bool:
        """Whether the user wrote this class or function."""
        if type(definition) is FunctionType:
            path = definition.__code__.co_filename
            if name := self.name_of(definition.__globals__):
                return self.kind(name) is not Kind.INSTALLED
            if path.startswith("<frozen") or os.path.isabs(path):
                return not is_installed_file(path)
        module = getattr(definition, "__module__", None)
        return isinstance(module, str) and self.kind(module) is not Kind.INSTALLED

    def captured(self, name: str) -> Captured:
        return _captured[name]

    def _classify(self, name: str) -> Kind:
        package = name.partition(".")[0]
        if package in ALWAYS_INSTALLED or name in sys.builtin_module_names:
            return Kind.INSTALLED
        module = sys.modules.get(name)
        if name in MAIN_NAMES or module is sys.modules["__main__"]:
            return Kind.SCRIPT
        namespace = getattr(module, "__dict__", {})
        path = namespace.get("__file__")
        if module is None or not isinstance(path, str):
            if namespace.get("__spec__") is not None:
                return Kind.INSTALLED
            made_by_a_package = package != name and self.kind(package) is Kind.INSTALLED
            return Kind.INSTALLED if made_by_a_package else Kind.SCRIPT
        if is_installed_file(path) or _is_library(name):
            return Kind.INSTALLED
        # A module whose top level is still running is a script, whatever imported it.
        if id(namespace) in self._running:
            return Kind.SCRIPT
        return _capture(name, module, path)


def _capture(name: str, module: ModuleType, path: str) -> Kind:
    known = _captured.get(name)
    # Reloading gives a module a new spec.
    if known and known.module() is module and known.spec is vars(module).get("__spec__"):
        return Kind.USER
    if path.endswith(".pyc") or vars(module).get("__name__") != name:
        return Kind.INSTALLED
    try:
        _captured[name] = Captured(module, name, None if path.endswith(tuple(EXTENSION_SUFFIXES)) else read(path))
    except (OSError, SyntaxError, ValueError):
        loader = vars(module).get("__loader__")
        return Kind.INSTALLED if hasattr(loader, "archive") else Kind.SCRIPT
    return Kind.USER


def imported_names(found: bytecode.CodeNames, namespace: dict[str, Any]) -> Iterator[str]:
    """The modules that the code imports and that this process has loaded, in the code's order."""
    for module, names in found.imports:
        if (base := resolve(module, namespace)) is not None:
            yield from (name for name in (base, *(f"{base}.{each}" for each in names)) if sys.modules.get(name))


def resolve(module: bytecode.Import, namespace: dict[str, Any]) -> str | None:
    try:
        return importlib.util.resolve_name("." * module.level + module.module, namespace.get("__package__"))
    except (ImportError, TypeError):
        return None
