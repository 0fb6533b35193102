"""The script's namespace and the user's modules in a host: loaded once, and put back after each iterator."""

import builtins
import contextlib
import functools
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

from spawnloader._core.import_hooks import when_imported
from spawnloader._transfer import undo
from spawnloader._transfer.code import deferred, rerun, sources
from spawnloader._transfer.code.baseline import Baseline
from spawnloader._transfer.plan import Code, Source


class UserModules:
    """An import finder and loader. It does without the bases in `importlib.abc`, which are slow to import."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._wanted: dict[str, set[str]] = {}
        self._versions: dict[str, int] = {}
        self._modules: dict[str, rerun.Rerun] = {}
        self._scripts: dict[int, rerun.Rerun] = {}
        self._in_use: set[str] = set()
        self._known_names: set[str] = set()
        self._main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
        vars(self._main)["__builtins__"] = builtins
        self._empty_main = self._main_baseline = Baseline(self._main)
        sys.meta_path.insert(0, self)

    def agree_with(self, versions: dict[str, int]) -> bool:
        return all(self._versions.get(name, version) == version for name, version in versions.items())

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # A module that imports its own name again means another file, or has removed itself on purpose.
        if (source := self._sources.get(name)) is None or name in self._modules:
            return None
        self._versions[name] = source.version
        loader: Any = self if source.text is not None else ExtensionFileLoader(name, source.path)
        return importlib.util.spec_from_file_location(
            name, source.path, loader=loader, submodule_search_locations=source.search_path
        )

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        self._modules[name] = rerun.Rerun(self._sources[name], module)
        self._modules[name].run(self._wanted.get(name, ()))

    def get_source(self, name: str) -> str | None:
        return self._sources[name].text if name in self._sources else None

    def get_resource_reader(self, name: str) -> Any:
        return importlib.machinery.SourceFileLoader(name, self._sources[name].path).get_resource_reader(name)

    def get_data(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def load(self, code: Code) -> None:
        self._sources = {source.name: source for source in code.modules}
        self._wanted = code.wanted
        self._in_use = {"", *code.imports, *(source.path for source in (*code.modules, code.script) if source)}
        rerun.registrations.update(code.registrations)
        deferred.packages.clear()
        deferred.packages.update(code.deferred)
        for package, submodules in code.deferred.items():
            if package != "torch":  # Its optional parts, such as tensorboard, are large and register nothing.
                undo.later(when_imported(package, functools.partial(self._import_all, submodules)))
        importlib.invalidate_caches()
        vars(self._main).update(code.script_identity)
        if code.script:
            self._run_script(code.script, code.imports)
        self._import_all([*code.imports, *self._sources])
        for name in self._sources.keys() & self._modules.keys():
            self._modules[name].run(self._wanted.get(name, ()))

    def _import_all(self, names: list[str]) -> None:
        for name in names:
            self._import(name)

    def _import(self, name: str) -> None:
        if name in sys.modules:
            return
        parent = name.rpartition(".")[0]
        with deferred.noting_imports(
            f"the dataset reaches {name}" if name in self._sources else "the script imports it"
        ):
            # A module that was loaded from a path may have a dotted name and no package.
            if name in self._sources and parent and not _exists(parent):
                spec = self.find_spec(name, None)
                assert spec and spec.loader
                module = sys.modules[name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
                return
            try:
                deferred.module_named(name)
            except Exception as error:  # If the dataset needs it, loading the dataset will say so.
                if rerun.supply(error):
                    self._import(name)
                else:
                    rerun.failures.append((name, f"import {name}: {error!r}"))

    def _run_script(self, script: Source, imports: list[str]) -> None:
        self._main.__name__ = "__mp_main__"  # As under spawn, so that the guard is false.
        if script.version not in self._scripts:
            self._scripts[script.version] = rerun.Rerun(script, self._main)
        if rerun.registrations.get(script.path):
            # They cannot be taken back, and a registered function would not find its globals under another script.
            self._versions["__main__"] = script.version
        self._main_baseline = self._scripts[script.version].baseline
        self._main_baseline.restore()
        self._import_all(imports)
        with deferred.noting_imports("the script's top level needs it"):
            self._scripts[script.version].run(self._wanted.get("__main__", ()))

    def failures(self) -> list[str]:
        return list(dict.fromkeys(text for place, text in rerun.failures if place in self._in_use))

    def _baselines(self) -> list[Baseline]:
        return [self._main_baseline, *(each.baseline for each in self._modules.values())]

    def loaded(self) -> None:
        """Call when the trainer's values are in place."""
        self._main.__name__ = "__main__"
        for baseline in self._baselines():
            baseline.drop_replaced_data()

    def restore(self) -> None:
        for baseline in self._baselines():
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


def _exists(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except (ImportError, ValueError):
        return False
