"""Tells the user's modules, whose contents go to a host by value, from installed ones, which a host imports."""

import contextlib
import csv
import functools
import glob
import importlib.util
import os
import re
import sys
import sysconfig
import threading
import warnings
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType, FunctionType
from typing import Any

from spawnloader._core.introspection import attributes_of
from spawnloader._transfer import packages

MAIN_NAMES = ("__main__", "__mp_main__")
# Too large, or too close to us, to be treated as the user's even in a source checkout.
_ALWAYS_INSTALLED = frozenset(["cloudpickle", "numpy", "spawnloader", "torch"])
_EXTENSIONS = tuple(EXTENSION_SUFFIXES)
_STANDARD_LIBRARY = os.path.normcase(os.path.realpath(sysconfig.get_path("stdlib"))) + os.sep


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
def _is_installed_file(path: str) -> bool:
    if path.startswith(("<frozen", getattr(sys, "_MEIPASS", "<frozen"))):  # That is the folder of a PyInstaller bundle.
        return True
    with contextlib.suppress(OSError):  # Some drives cannot resolve a path, or a long one.
        path = os.path.realpath(path)
    path = os.path.normcase(path)
    return path.startswith(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


def is_installed_source(path: Any) -> bool:
    return type(path) is str and path.endswith(".py") and _is_installed_file(path)


def _is_always_installed(package: str) -> bool:
    # Editors keep their debugger in a folder of their own, with no record of an installation.
    return package in _ALWAYS_INSTALLED or packages.is_debugger(package)


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    path = attributes_of(sys.modules.get(package)).get("__file__")
    return _is_always_installed(package) or (isinstance(path, str) and _is_library_at(package, path))


@functools.cache
def _is_library_at(package: str, path: str) -> bool:
    """Whether a package outside site-packages is a library all the same.

    It is if an installer put it there, as `pip install --target` does, or if it takes over its own import. An editable
    installation is the user's own code, and its record lists no source.
    """
    stem = os.path.dirname(path) if os.path.basename(path).startswith("__init__.") else path
    if _is_installed_folder(stem):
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


def is_users(name: str) -> bool:
    """A module that is not loaded counts as the user's, unless its package is installed: a host could not import it."""
    package = name.partition(".")[0]
    if _is_always_installed(package) or name in sys.builtin_module_names:
        return False
    module = sys.modules.get(name)
    if name in MAIN_NAMES or module is sys.modules["__main__"]:
        return True
    namespace = attributes_of(module)
    if isinstance(path := namespace.get("__file__"), str):
        return not path.endswith(_EXTENSIONS) and _is_in_project(name, path)
    if package != name:
        return is_users(package)
    if (spec := namespace.get("__spec__")) is not None:
        folders = list(getattr(spec, "submodule_search_locations", None) or ())
        return bool(folders) and not any(map(_is_installed_file, folders)) and not _is_installed_folder(folders[0])
    if home := _file_of(type(module)):  # A package that has put an object of its own in its place is still that one.
        return not _is_installed_file(home)
    return not (packages.is_standard(package) or packages.is_process_bound(package))


def _file_of(kind: type) -> str | None:
    path = attributes_of(sys.modules.get(kind.__module__)).get("__file__")
    return path if isinstance(path, str) and kind.__module__.partition(".")[0] != "spawnloader" else None


def _is_installed_folder(folder: str) -> bool:
    return os.path.basename(folder) in _installed_in(os.path.dirname(folder))


def _is_in_project(name: str, path: str) -> bool:
    return not (_is_installed_file(path) or _is_library(name))


def is_users_spec(spec: Any) -> bool:
    """For a module that is about to be loaded."""
    path, package = spec.origin if spec.has_location else None, spec.name.partition(".")[0]
    if _is_always_installed(package) or path is None or path.endswith(_EXTENSIONS) or _is_installed_file(path):
        return False
    return not (_is_library(spec.name) if package in sys.modules else _is_library_at(package, path))


def is_own_extension(name: str, path: str) -> bool:
    """Whether it is an extension module of the user's. A host imports it as it does an installed one."""
    return path.endswith(_EXTENSIONS) and _is_in_project(name, path)


def name_of(namespace: dict[str, Any]) -> str | None:
    """The name of the loaded module whose globals these are."""
    if is_main(namespace):
        return "__main__"
    name = namespace.get("__name__")
    return name if isinstance(name, str) and attributes_of(sys.modules.get(name)) is namespace else None


def is_main(namespace: dict[str, Any]) -> bool:
    main = attributes_of(sys.modules["__main__"])
    if namespace is main:
        return True
    # In a child of multiprocessing, the script's functions keep the globals that they were first run with.
    path = namespace.get("__file__")
    return namespace.get("__name__") == "__mp_main__" and path is not None and path == main.get("__file__")


def is_users_namespace(namespace: dict[str, Any]) -> bool:
    return is_users(name) if (name := name_of(namespace)) else True


def is_users_definition(definition: Any) -> bool:
    """Whether the user wrote this class or function."""
    if type(definition) is FunctionType:
        path = definition.__code__.co_filename
        if name := name_of(definition.__globals__):
            return is_users(name)
        if path.startswith("<frozen") or os.path.isabs(path):
            return not _is_installed_file(path)
    module = getattr(definition, "__module__", None)
    return isinstance(module, str) and is_users(module)
