"""The script's namespace and the user's modules in a host: loaded once, and put back after each iterator."""

import builtins
import contextlib
import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

from spawnloader._transfer import bytecode, rebuild, sources, undo
from spawnloader._transfer.definitions import CACHED_FUNCTION, is_a, is_dunder
from spawnloader._transfer.payload import Label
from spawnloader._transfer.sources import Source
from spawnloader._worker import output, rerun

_LARGE_BYTES = 1 << 20
_LARGE_LENGTH = 10_000


class _Baseline:
    """The bindings of a module and of its classes, just after its top level ran."""

    def __init__(self, module: ModuleType) -> None:
        self._owners: list[tuple[Any, dict[str, Any]]] = [(module, dict(vars(module)))]
        for _, bindings in self._owners:
            for value in bindings.values():
                own = is_a(value, type) and value.__module__ == vars(module)["__name__"]
                if own and not any(value is each for each, _ in self._owners):
                    self._owners.append((value, dict(vars(value))))

    def drop_replaced_data(self) -> None:
        """The trainer sends these every time, so the host's own copies would only take memory."""
        for owner, bindings in self._owners:
            now = vars(owner)
            for name in [name for name, value in bindings.items() if now.get(name) is not value and _is_large(value)]:
                del bindings[name]

    def restore(self) -> None:
        for owner, bindings in self._owners:
            now = vars(owner)
            for name in now.keys() - bindings.keys():
                # Importing a submodule binds it in its package, once.
                if not (is_a(now[name], ModuleType) and sys.modules.get(f"{owner.__name__}.{name}") is now[name]):
                    undo.put(owner, name, undo.ABSENT)
            for name, value in bindings.items():
                if now.get(name, undo.ABSENT) is not value:
                    undo.put(owner, name, value)
                if type(value) is CACHED_FUNCTION:
                    value.cache_clear()


def _is_large(value: Any) -> bool:
    if type(value) in (list, dict, set, tuple):
        return len(value) >= _LARGE_LENGTH
    is_array = str(type(value).__module__).partition(".")[0] in ("numpy", "torch", "pandas")
    return is_array and (not isinstance(size := getattr(value, "nbytes", None), int) or size >= _LARGE_BYTES)


class UserModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._wanted: set[tuple[str, str]] = set()
        self._versions: dict[str, int] = {}
        self._baselines: list[_Baseline] = []
        self._in_use: set[str] = set()
        self._known_names: set[str] = set()
        self._main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
        vars(self._main)["__builtins__"] = builtins
        self._empty_main = self._main_baseline = _Baseline(self._main)
        self._scripts: dict[int, _Baseline] = {}
        sys.meta_path.insert(0, self)

    def agree_with(self, versions: dict[str, int]) -> bool:
        return all(self._versions.get(name, version) == version for name, version in versions.items())

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (source := self._sources.get(name)) is None:
            return None
        self._versions[name] = source.version
        loader = self if source.text is not None else ExtensionFileLoader(name, source.path)
        return importlib.util.spec_from_file_location(
            name, source.path, loader=loader, submodule_search_locations=source.search_path
        )

    def exec_module(self, module: ModuleType) -> None:
        rerun.run(self._sources[module.__name__], vars(module), self._wanted)
        self._baselines.append(_Baseline(module))

    def get_source(self, name: str) -> str | None:
        return self._sources[name].text if name in self._sources else None

    def get_resource_reader(self, name: str) -> Any:
        return importlib.machinery.SourceFileLoader(name, self._sources[name].path).get_resource_reader(name)

    def get_data(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def load(self, label: Label) -> None:
        self._sources = {source.name: source for source in label.sources}
        self._wanted = label.wanted
        self._in_use = {*label.imports, *(source.path for source in (*label.sources, label.script_to_run) if source)}
        importlib.invalidate_caches()
        vars(self._main).update(label.script_identity)
        with output.muted():
            if script := label.script_to_run:
                if script.version not in self._scripts:
                    self._scripts[script.version] = self._run_script(script)
                self._main_baseline = self._scripts[script.version]
                self._main_baseline.restore()
            for name in (*label.imports, *self._sources):
                if name not in sys.modules:
                    self._import(name)

    def _import(self, name: str) -> None:
        parent = name.rpartition(".")[0]
        # A module that was loaded from a path may have a dotted name and no package.
        if name in self._sources and parent and not _exists(parent):
            spec = self.find_spec(name, None)
            assert spec and spec.loader
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return
        try:
            rebuild.module_named(name)
        except Exception as error:  # If the dataset needs it, loading the dataset will say so.
            rerun.skipped.append((name, f"import {name}: {error!r}"))

    def _run_script(self, script: Source) -> _Baseline:
        namespace = vars(self._main)
        namespace["__name__"] = "__mp_main__"  # As under spawn, so that the guard is false.
        rerun.run(script, namespace, self._wanted)
        # What only the top level used, such as a dataset built there, is of no more use.
        code = sources.compile_quietly(script.text, script.path)
        inner = bytecode.of_all(constant for constant in code.co_consts if isinstance(constant, type(code)))
        for name in [name for name in namespace if name not in inner.globals and not is_dunder(name)]:
            if ("__main__", name) not in self._wanted and _holds_data(namespace[name]):
                del namespace[name]
        return _Baseline(self._main)

    def skipped_statements(self) -> list[str]:
        texts = dict.fromkeys(text for place, text in rerun.skipped if place in self._in_use)
        return [f"This statement failed in the worker, and was skipped: {text}" for text in texts][:5]

    def loaded(self) -> None:
        """Call when the trainer's values are in place."""
        vars(self._main)["__name__"] = "__main__"
        for baseline in (self._main_baseline, *self._baselines):
            baseline.drop_replaced_data()

    def restore(self) -> None:
        for baseline in (self._main_baseline, *self._baselines):
            baseline.restore()
        self._main_baseline = self._empty_main
        self._empty_main.restore()
        # A forked worker's own imports would have gone with it. Installed packages stay, since they cannot be unloaded.
        for name in sys.modules.keys() - self._known_names:
            path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            late = name not in self._versions and name not in sources.MAIN_NAMES and sources.is_users_file(name, path)
            if late:
                del sys.modules[name]
                with contextlib.suppress(KeyError, AttributeError):
                    delattr(sys.modules[name.rpartition(".")[0]], name.rpartition(".")[2])
            else:
                self._known_names.add(name)


def _holds_data(value: Any) -> bool:
    return not is_a(value, type | ModuleType) and (
        _is_large(value) or hasattr(type(value), "__getitem__") or hasattr(type(value), "__iter__")
    )


def _exists(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False
