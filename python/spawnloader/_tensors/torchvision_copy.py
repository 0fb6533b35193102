"""Runs torchvision's own source for its first transforms and simplest datasets, with the stand-ins as its torch.

The modules that this makes are not in `sys.modules`, so the real package can still be imported beside them.
"""

import builtins
import functools
import importlib.util
import os
import sys
from importlib.machinery import SourceFileLoader
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from spawnloader._tensors import stand_ins

# For each package, the modules that are copied. The package has the names that they export.
_PACKAGES = {
    "torchvision.transforms": ("transforms", "functional", "autoaugment", "_functional_pil", "_functional_tensor"),
    "torchvision.datasets": ("vision", "folder", "cifar", "mnist"),
}
MODULES = frozenset(f"{package}.{name}" for package, names in _PACKAGES.items() for name in names)
_HELPERS = "torchvision.utils"


class _Anything:
    """The torch of the helpers' module, whose functions for tensors are only defined and never called."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return object if name[0].isupper() else self

    def __call__(self, *args: Any) -> Any:
        return args[0] if args else self


class Copy:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._modules: dict[str, ModuleType] = {}
        self._replaced = {
            "torchvision.get_image_backend": lambda: "PIL",
            f"{_HELPERS}._log_api_usage_once": lambda _: None,
            f"{_HELPERS}._Image_fromarray": lambda *args, **kwargs: self.module(_HELPERS)._Image_fromarray(
                *args, **kwargs
            ),
        }

    def module(self, name: str) -> Any:
        if name not in self._modules:
            path = os.path.join(self._folder, *name.split(".")[1:]) + ".py"
            module = ModuleType(name)
            own = {"__builtins__": vars(builtins) | {"__import__": self._import}, "__file__": path}
            vars(module).update(own, __package__=name.rpartition(".")[0])
            exec(SourceFileLoader(name, path).get_code(name) or "", vars(module))
            self._modules.setdefault(name, module)
        return self._modules[name]

    def _import(self, name: str, namespace: Any = None, local: Any = None, members: Any = (), level: int = 0) -> Any:
        full = importlib.util.resolve_name("." * level + name, namespace["__package__"]) if level else name
        # NumPy's C code imports through the function of the frame that calls it.
        if (top := full.partition(".")[0]) not in ("torch", "torchvision"):
            return builtins.__import__(name, namespace, local, members, level)
        if namespace["__name__"] == _HELPERS:
            return _Anything()
        if not members:
            return stand_ins.find_module(top)
        paths = {each: f"{full}.{each}" for each in members}
        return SimpleNamespace(
            **{each: self.module(path) if path in MODULES else stand_ins.find(path) for each, path in paths.items()}
        )

    def find(self, path: str) -> Any:
        """The copy of what has this dotted name, or None."""
        home, _, name = path.rpartition(".")
        if path in MODULES or path in _PACKAGES:
            return stand_ins.Module(path)
        if home in MODULES:
            return vars(self.module(home)).get(name)
        for each in _PACKAGES.get(home, ()) if name[:1].isupper() else ():
            if (found := vars(self.module(f"{home}.{each}")).get(name)) is not None:
                return found
        return self._replaced.get(path)


def path_of(definition: Any) -> str | None:
    """The dotted name of a class or function of these modules, whether it is a copy or not."""
    is_named = definition.__module__ in MODULES and "<" not in definition.__qualname__
    return f"{definition.__module__}.{definition.__qualname__}" if is_named else None


@functools.cache
def _trainers_copy(folder: str) -> Copy:
    return Copy(folder)


def difference(folder: str, names: set[str]) -> str:
    """In the trainer: what in these modules, and in those that they use, is not as their source makes it."""
    if sys.modules["torchvision"].get_image_backend() != "PIL":
        return "its image backend"
    copy = _trainers_copy(folder)
    with stand_ins.finding(copy.find):
        for name in sorted(names):
            copy.module(name)
    for name in sorted(MODULES & copy._modules.keys()):
        if name.rpartition(".")[0] in {each.rpartition(".")[0] for each in names}:
            ours, theirs = vars(copy.module(name)), vars(sys.modules[name])
            for key in ours.keys() | theirs.keys():
                if not key.startswith("__") and not _is_same(ours.get(key), theirs.get(key), name):
                    return f"{name}.{key}"
    return ""


def _is_same(ours: Any, theirs: Any, module: str) -> bool:
    if isinstance(ours, staticmethod | classmethod | property):
        ours, theirs = (getattr(each, "__func__", None) or getattr(each, "fget", None) for each in (ours, theirs))
    if type(ours) is FunctionType and ours.__globals__["__name__"] in MODULES:
        return type(theirs) is FunctionType and _parts(ours) == _parts(theirs)
    if isinstance(ours, type) and ours.__module__ == module:
        keys = (vars(ours).keys() | vars(theirs).keys()) - {"__slotnames__", "__doc__", "__annotations__"}
        is_plain = type(ours) is not type  # An enumeration.
        return is_plain or all(_is_same(vars(ours).get(key), vars(theirs).get(key), "") for key in keys)
    if type(theirs) in (bool, int, float, str, tuple, list, dict):
        return repr(ours) == repr(theirs)
    # What it has imported, which must still be a library's.
    home = theirs.__globals__["__name__"] if type(theirs) is FunctionType else getattr(theirs, "__module__", None)
    is_librarys = str(home).partition(".")[0] in ("torch", "torchvision") and ours is not None
    return ours is theirs or not callable(theirs) or is_librarys or repr(ours) == repr(theirs)


def _parts(function: FunctionType) -> Any:
    defaults = [getattr(each, "__code__", None) or repr(each) for each in function.__defaults__ or ()]
    return function.__code__, defaults, repr(function.__kwdefaults__)
