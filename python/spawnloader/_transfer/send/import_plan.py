"""Decides what a host imports before it loads the dataset. Everything else waits until a sample uses it."""

import sys
from collections.abc import Iterable
from typing import Any

from spawnloader._core.introspection import attributes_of, is_dunder
from spawnloader._transfer import modules, packages
from spawnloader._transfer.plan import Imports
from spawnloader._transfer.send import effects
from spawnloader._transfer.send.writer import Writer
from spawnloader._transfer.state.libraries import Libraries


def users_namespaces(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    found = {name: attributes_of(sys.modules.get(name)) for name in ("__main__", *sorted(names))}
    return {name: each for name, each in found.items() if name == "__main__" or each is not found["__main__"]}


def _is_bare_folder(namespace: dict[str, Any]) -> bool:
    """A library's attempt to import "cuda", say, has found a folder of that name. A host's attempt will find it too."""
    return "__path__" in namespace and not namespace.get("__file__") and all(map(is_dunder, namespace))


def make(writer: Writer, libraries: Libraries, namespaces: dict[str, dict[str, Any]]) -> Imports:
    first = ["torch"] * (not writer.context.is_light)
    plugins: dict[str, list[str]] = {}
    reached = [namespace for namespace, _ in writer.code.namespaces.values()]
    for namespace in {id(each): each for each in (namespaces["__main__"], *reached)}.values():
        for module, extended in effects.imports_for_effect(namespace):
            (plugins.setdefault(extended, []) if extended else first).append(module)
    first += writer.code.imports
    # The dataset may hold an object of a library, which must be the one that the library uses.
    owners = {libraries.graph.owner(node) for node in writer.program.native.nodes()}
    first += sorted(each for each in owners if each in sys.modules and not packages.has_no_import_effect(each))
    if not writer.code.names.isdisjoint(("ops", "jit")):  # A package's operators are used without naming it.
        plugins.setdefault("torch", []).extend(each for each in ("torchaudio", "torchvision") if each in sys.modules)
    loaded = frozenset(name for name, module in list(sys.modules.items()) if module is not None)
    users = frozenset(
        name for name, each in namespaces.items() if name not in modules.MAIN_NAMES and not _is_bare_folder(each)
    )
    first = list(dict.fromkeys(first))
    return Imports(
        writer.context.is_light, first, writer.has_early_classes, plugins, loaded, users, libraries.extensions()
    )
