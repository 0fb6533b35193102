"""Keeps the Python state of a host's installed modules as their imports left it, to compare and to restore."""

import contextlib
import hashlib
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from spawnloader import _native
from spawnloader._core.introspection import attributes_of
from spawnloader._transfer import packages, snapshots
from spawnloader._transfer.plan import Change, Place
from spawnloader._transfer.receive import reader, rebuild
from spawnloader._transfer.remote import fetching, placeholder
from spawnloader._transfer.state import contents, kinds
from spawnloader._transfer.state.contents import Contents
from spawnloader._transfer.state.libraries import Libraries


class SetAside(NamedTuple):
    """A changed node during an import."""

    own: Contents
    met: Contents  # What the import finds there.


class Baseline:
    def __init__(self) -> None:
        self._libraries = Libraries()
        self._graph = self._libraries.graph
        reader.graphs[:] = [self._graph]
        self.new_modules = self._libraries.add_new_modules()
        self._described = 0  # How many nodes there were. It is 0 if one of them has changed since.
        self._description: tuple[_native.Segment, Place, bytes] | None = None
        # For each node, what the import of a module that the trainer lacked has done to it.
        self._additions: dict[int, list[tuple[str, Contents, Contents]]] = {}
        self._applied: dict[int, Contents] = {}  # For this iterator, the trainer's contents as last applied.
        self.touched: set[int] = set()  # The nodes that have lost them since the latest comparison.

    def describe(self) -> tuple[Place, bytes]:
        """The description's place, and its hash."""
        if self._libraries.add_new_modules() or self._description is None or self._described != len(self._graph):
            latest, self._description = self._description, None
            data = self._graph.describe(memoryview(latest[0])[: latest[1].length] if latest else None)
            segment, place = snapshots.share(data, "the comparison of libraries' state")
            self._description, self._described = (segment, place, hashlib.sha256(data).digest()), len(self._graph)
        return self._description[1:]

    def begin_import(self, from_fresh_state: bool, without_patches: bool = False) -> dict[int, SetAside]:
        """Returns the nodes that this iterator has changed.

        The trainer's entries in a registry may come from this very import, which must not find them there.
        """
        from_fresh_state &= threading.current_thread() is threading.main_thread()
        without_patches &= from_fresh_state
        graph, changed = self._graph, {}
        for node in dict.fromkeys([*graph.changed(), *self._applied]):  # A worker may have emptied a cache again.
            now = contents.current(graph, node)
            contents.write(graph, node, self._for_import(node, now, from_fresh_state, without_patches))
            changed[node] = SetAside(now, contents.current(graph, node))
        return changed

    def _for_import(self, node: int, now: Contents, from_fresh_state: bool, without_patches: bool) -> Contents:
        """Names that have been added stay, since the import may need them."""
        base = contents.recorded(self._graph, node)
        if from_fresh_state and self._graph.kind(node) in (kinds.DICT, kinds.LIST, kinds.SET) and node in self._applied:
            return base
        if from_fresh_state and not packages.is_known(self._graph.owner(node)):  # The worker's changes came later.
            at_iter = self._applied.get(node, base)
            now = at_iter._replace(attributes=now.attributes | at_iter.attributes)
        if node not in self._applied:
            return now
        # The import may itself make a late patch, around what it finds.
        names = [name for name, each in now.attributes.items() if without_patches or fetching.is_late_function(each)]
        undone = {name: base.attributes[name] for name in names if name in base.attributes}
        return now._replace(attributes=now.attributes | undone)

    def end_import(self, changed: dict[int, SetAside], unknown_module: str) -> None:
        """Takes what the import has done into the baseline. `unknown_module` names it if the trainer lacks it."""
        graph = self._graph
        for node in dict.fromkeys([*graph.changed(), *changed]):
            if node == 0 or graph.object(node) is None:
                continue
            kind, before, after = graph.kind(node), contents.recorded(graph, node), contents.current(graph, node)
            if node in changed:
                own, met = changed[node]
                is_touched = not contents.are_equal(met, after)
                after = contents.merge(kind, met, after, before)
                if is_touched and not unknown_module:
                    # In a forked worker the import came first. The trainer's state is asked for again.
                    contents.write(graph, node, contents.merge(kind, self._applied.pop(node, before), own, after))
                    self.touched.add(node)
                elif not unknown_module:
                    contents.write(graph, node, own)
            if unknown_module and not contents.are_equal(before, after):
                self._additions.setdefault(node, []).append((unknown_module, before, after))
            contents.record(graph, node, after)
        self.new_modules += self._libraries.add_new_modules()
        self._described = 0

    def read_natives_again(self, imported: Iterable[str]) -> None:
        """The import of these modules may have written to their packages' arrays and other native objects."""
        tops = {packages.top(name) for name in imported if not packages.is_known(name)}
        for node in self._graph.opaque_nodes() if tops else ():
            if packages.top(self._graph.owner(node)) in tops:
                self._graph.forget_state(node)
                self._described = 0

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Takes back what is done to Python's state meanwhile."""
        graph, loaded = self._graph, len(sys.modules)
        before = {node: contents.current(graph, node) for node in graph.changed()}
        yield
        for node in dict.fromkeys([*graph.changed(), *before]) if loaded == len(sys.modules) else ():
            contents.write(graph, node, before.get(node) or contents.recorded(graph, node))

    def apply(self, change: Change, loaded: frozenset[str]) -> None:
        """Gives the node the trainer's contents, and keeps what the worker has changed since. It may raise."""
        graph, node = self._graph, change.node
        kind, base = graph.kind(node), contents.recorded(graph, node)
        wanted = _changed(base, change)
        for module, before, after in self._additions.get(node, ()):
            if module not in loaded:  # A forked worker would import it again.
                wanted = contents.merge(kind, before, after, wanted)
        if kind == kinds.MODULE:
            wanted = wanted._replace(attributes=_submodules_in(base, graph.owner(node)) | wanted.attributes)
            replaced = (name for _, _, name, _ in change.entries if name in base.attributes)
            rebuild.originals.update({(graph.owner(node), name): base.attributes[name] for name in replaced})
        previous, self._applied[node] = self._applied.get(node, base), wanted
        contents.write(graph, node, contents.merge(kind, previous, contents.current(graph, node), wanted))

    def restore(self, loaded: frozenset[str]) -> bool:
        """Returns whether the host is as good as new."""
        graph, is_restored = self._graph, True
        self._applied.clear()
        self.touched.clear()
        for node in graph.changed():
            try:
                contents.write(graph, node, contents.recorded(graph, node))
            except Exception:
                is_restored = False
            if graph.kind(node) == kinds.SET:  # Its order may be another now.
                graph.record(node, *graph.current(node))
                self._described = 0
        # A native object cannot be put back, but the trainer's takes its place if it now differs from that.
        if states := graph.changed_states():
            self._described = 0
        return is_restored and all(owner in loaded or packages.is_known(owner) for owner in map(graph.owner, states))


def _changed(base: Contents, change: Change) -> Contents:
    pairs: list[Any] = [*base.attributes.items(), *base.items]
    count, new = len(base.attributes), {}
    for place, (position, is_attribute, key, value) in enumerate(change.entries):
        if placeholder.is_unloadable(value):
            continue
        if position < 0:
            new[~place] = is_attribute, (key, value)
        else:  # The host keeps its own key, unless the item is its own key.
            new[~place] = is_attribute, (key if key is value else pairs[position][0], value)
            pairs[position] = new[~place][1]
    added = [each for place, each in new.items() if change.entries[~place][0] < 0]
    kept = [(at < count, pair) for at, pair in enumerate(pairs)]
    removed = set(change.removed)
    result = [each for at, each in enumerate(kept) if at not in removed] + added
    attributes = {pair[0]: pair[1] for is_attribute, pair in result if is_attribute}
    if change.order is not None:
        listed = {*change.order, *removed, *(position for position, *_ in change.entries)}
        result = [kept[at] if at >= 0 else new[at] for at in change.order if at >= 0 or at in new]
        result += [each for at, each in enumerate(kept) if at not in listed]
    return Contents(attributes, [pair for is_attribute, pair in result if not is_attribute], change.layout)


def _submodules_in(base: Contents, package: str) -> dict[str, Any]:
    """They stay, because importing one again would not bind it."""
    return {
        name: each
        for name, each in base.attributes.items()
        if attributes_of(each).get("__name__") == f"{package}.{name}"
    }
