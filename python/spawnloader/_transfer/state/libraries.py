"""The Python state of all installed modules that this process has loaded, as a graph."""

import sys
from types import ModuleType
from typing import Any

from spawnloader import _native
from spawnloader._compat import torch_names
from spawnloader._core.introspection import attributes_of, is_a
from spawnloader._transfer import modules, packages
from spawnloader._transfer.imports import early_torch
from spawnloader._transfer.state import kinds


class Libraries:
    def __init__(self) -> None:
        self._rules = kinds.Rules(of_libraries=True)
        self._roots: dict[str, Any] = {}
        self._seen: dict[str, int] = {}  # The id of each module when it was last looked at.
        self._extensions: dict[str, str] = {}
        self.graph = _native.StateGraph(self._roots, self._rules)
        for name in ("argv", "meta_path", "modules", "path", "path_hooks", "path_importer_cache"):
            self.graph.seal(getattr(sys, name))
        self.users: set[str] = set()  # The names of the user's modules.
        self.version = 0  # It rises with each change that is recorded.
        self._versions: dict[int, int] = {}  # For each node that has changed, the version that the latest change made.

    def add_new_modules(self) -> list[str]:
        """Records the installed modules that have been loaded since the last call, and returns their names."""
        loaded = dict(sys.modules.items())
        new = [name for name, module in loaded.items() if self._seen.get(name) != id(module)]
        gone = [*new, *(self._seen.keys() - loaded.keys())]
        for name in gone:
            self._rules.homes.pop(name, None)
            self._roots.pop(name, None)
            self._seen.pop(name, None)
            self.users.discard(name)
        for name in new:
            self._add(name, loaded[name])
        early = self._early_classes()
        if gone or early.keys() - self._roots.keys():
            self._roots.update(early)
            self._record(0)
        return [name for name in new if name in self._roots]

    def _add(self, name: str, module: Any) -> None:
        if module is None:
            return
        kind = self._rules.homes[name]
        if kind == kinds.FOREIGN:  # Its id may come again, and a host drops it after each iterator.
            self.users.add(name)
        self._seen[name] = id(module)
        if kind is None and is_a(module, ModuleType):
            self._roots[name] = module
            self.graph.seal(attributes_of(module))  # The module's own node has these contents.
            if isinstance(path := attributes_of(module).get("__file__"), str) and modules.is_own_extension(name, path):
                self._extensions[name] = path
            for each in packages.PROCESS_BOUND_GLOBALS.get(name, ()):
                self.graph.seal(attributes_of(module).get(each))

    @staticmethod
    def _early_classes() -> dict[str, Any]:
        """A host may have these without their module."""
        module = attributes_of(early_torch.loaded(torch_names.DATASETS))
        names = torch_names.EARLY_DEFINITIONS[torch_names.DATASETS]
        return {f"{torch_names.DATASETS}:{name}": module[name] for name in names if name in module}

    def update(self) -> None:
        """Records everything as it is now."""
        for node in self.graph.changed():
            self._record(node)
        self.add_new_modules()
        for node in self.graph.changed_states():
            self._note_change(node)

    def _record(self, node: int) -> None:
        if node or self.graph.has_changed(node):  # The user's modules come and go without a change of the root.
            self._note_change(node)
        self.graph.record(node, *self.graph.current(node))

    def _note_change(self, node: int) -> None:
        self.version = self._versions[node] = self.version + 1

    def changed_since(self, version: int) -> list[int]:
        return [node for node, latest in self._versions.items() if latest > version]

    def extensions(self) -> dict[str, str]:
        """The files of those that a host might not find, as torch's just-in-time builds are."""
        return {name: path for name, path in self._extensions.items() if name in self._roots}

    def names(self) -> list[str]:
        return list(self._roots)

    def node_of(self, module: str) -> int | None:
        return self.graph.number(self._roots[module]) if module in self._roots else None
