"""Turns the differences between the trainer's libraries and a host's into changes that the host can make."""

import dataclasses
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from spawnloader._core.errors import TransferError
from spawnloader._core.introspection import attributes_of, is_a, is_constant, package_of
from spawnloader._core.pickling import Call
from spawnloader._transfer import instances, modules, packages, snapshots
from spawnloader._transfer.context import Context
from spawnloader._transfer.plan import Change
from spawnloader._transfer.receive import reader
from spawnloader._transfer.remote import fetching, placeholder
from spawnloader._transfer.send.reach import Reach
from spawnloader._transfer.send.writer import Program, Writer
from spawnloader._transfer.state import contents, kinds
from spawnloader._transfer.state.libraries import Libraries

_UNPAIRED = 0xFFFFFFFF


class Pairing:
    """Which of the trainer's library objects a host has, and where they differ."""

    def __init__(
        self,
        libraries: Libraries,
        description: Any,
        settled: dict[int, int],
        sent: Sequence[Program],
        apart: frozenset[int],
    ) -> None:
        self.libraries, self.graph = libraries, libraries.graph
        partners, self.differences = self.graph.match(description, settled, [each.native for each in sent], apart)
        self._partners = memoryview(partners).cast("I")
        self.visited: set[int] = set()  # The nodes that have been written for the host, if only on trial.
        self.sees_all_changes = True  # Whether the graph would show any change in those.

    def visit(self, node: int) -> None:
        if node not in self.visited:
            self.visited.add(node)
            self.sees_all_changes &= self.graph.watch(node)

    def partner_of(self, node: int | None) -> int | None:
        is_paired = node is not None and node < len(self._partners) and self._partners[node] != _UNPAIRED
        return self._partners[node] if is_paired and node is not None else None

    def has_module(self, name: str) -> bool:
        """Only for a module whose state is compared."""
        return self.partner_of(self.libraries.node_of(name)) is not None


class _LateReach(Reach):
    def __init__(self, pairing: Pairing, is_light: bool) -> None:
        super().__init__(is_light)
        self._pairing = pairing

    def goes_by_name(self, definition: Any) -> bool:
        """If the host has its module, and yet has no partner for it, the trainer has made it at run time."""
        node = self._pairing.graph.number(definition)
        if (
            node is None
            or self._pairing.partner_of(node) is not None
            or self._pairing.graph.kind(node) <= kinds.FOREIGN
        ):
            return super().goes_by_name(definition)
        is_made = not (is_a(definition, type) and instances.is_native(definition))
        return not (is_made and self._pairing.has_module(str(definition.__module__))) and super().goes_by_name(
            definition
        )


class LateWriter(Writer):
    """For what a worker asks for after the dataset has been written."""

    def __init__(self, earlier: Sequence[Program], pairing: Pairing, is_light: bool) -> None:
        super().__init__(Program(earlier, pairing.graph, False), Context(), _LateReach(pairing, is_light))
        self._pairing, self.context.is_late = pairing, True

    def substitute(self, value: Any) -> tuple[bool, Any] | None:
        node = self._pairing.graph.number(value)
        if (singleton := super().substitute(value)) or node is None:
            return singleton
        if (partner := self._pairing.partner_of(node)) is not None and type(value) is not tuple:
            return False, (reader.library_object, (partner,))
        graph = self._pairing.graph
        self._pairing.visit(node)
        if type(value) in (list, dict, set) and graph.has_changed(node):  # It goes as it was at iter().
            items = contents.recorded(graph, node).items
            state = items if type(value) is dict else [each for each, _ in items]
            return True, (type(value), (), state, None, None, type(value).__init__)
        return None

    def reduce(self, value: Any) -> Any:
        reduced = super().reduce(value)
        if self.context.side_table:
            self.context.side_table.clear()
            return self.leave(value, TransferError("a worker can get it only as it starts"))
        return reduced

    def leave(self, value: Any, error: Exception) -> Any:
        """No placeholder can be added any more."""
        self.left.append((value, error))
        return placeholder.unloadable, (f"a {type(value).__qualname__} cannot be sent to a worker ({error})",)


class _Trial(NamedTuple):
    """What sending a value would take."""

    imports: set[str]
    obstacle: str
    is_users: bool  # Whether it holds the user's code.
    needs_dataset: (
        bool  # Whether it shares an object or memory with the dataset's program, which the host has yet to load.
    )
    natives: set[str]  # The packages whose native objects it holds, and cannot vouch for.


@dataclasses.dataclass
class Outcome:
    changes: list[Change] = dataclasses.field(default_factory=list)
    imports: set[str] = dataclasses.field(default_factory=set)
    doubts: list[str] = dataclasses.field(default_factory=list)
    sent: dict[int, frozenset[Any]] = dataclasses.field(default_factory=dict)  # What each host's node has got.
    names: list[str] = dataclasses.field(default_factory=list)  # For explain().
    is_complete: bool = True
    is_known: bool = True  # Whether all the changes are in known packages.


class Differences:
    def __init__(
        self, pairing: Pairing, new_writer: Callable[[], LateWriter], unloaded: Sequence[Program], tried: frozenset[str]
    ) -> None:
        """`unloaded` are programs that the host has yet to run, and `tried` modules that it was told to import."""
        self._pairing, self._graph = pairing, pairing.graph
        self._new_writer, self._unloaded, self._tried = new_writer, unloaded, tried
        self._outcome = Outcome()
        self._withheld: dict[str, str] = {}  # For a module or package, why none of its changes travel.

    def find(self, sent_before: dict[int, frozenset[Any]]) -> Outcome:
        outcome = self._outcome
        if imports := self._rest_of_packages():
            return Outcome(imports=imports)
        chosen = [(each, *self._choose(*each[:3])) for each in self._pairing.differences]
        for (node, partner, _, removed, positions), entries, needs in chosen:
            owner = self._graph.owner(node)
            if owner in self._withheld or packages.top(owner) in self._withheld:
                continue
            outcome.imports |= needs
            if (is_set := self._graph.kind(node) == kinds.SET) and packages.is_known(owner):
                positions = None
            kept = [each for each in positions or () if each >= 0]
            marks: frozenset[Any] = frozenset((is_attribute, id(key)) for _, _, is_attribute, key, _ in entries)
            is_reordered = positions is not None and (is_set or kept != list(range(len(kept))))
            marks |= {"removed or reordered"} if removed or is_reordered else set()
            if marks - sent_before.get(partner, frozenset()):
                outcome.sent[partner] = marks
                order, layout = _order(entries, positions), self._layout_of(node)
                outcome.changes.append(Change(partner, [each[1:] for each in entries], removed, order, layout))
                outcome.is_known &= packages.is_known(owner)
                outcome.names += self._names_of(node, entries)
                if not packages.is_known(owner) and packages.has_native_code(owner):
                    outcome.doubts.append(f"the state of {packages.top(owner)} has changed, and may have a native part")
        outcome.doubts += self._withheld.values()
        return outcome

    def _rest_of_packages(self) -> set[str]:
        """The modules that a host must import before their package gets a change.

        It cannot take back what a later import does to an object that the trainer has sent, and such an import may
        change which objects are partners. So only a plain value for a module or a class can go ahead of them.
        """
        tops = set()
        for node, _, changed, _, _ in self._pairing.differences:
            owner = self._graph.owner(node)
            if not (packages.is_known(owner) or packages.has_no_import_effect(owner)):
                flat = self._graph.recorded(node)[1]
                is_plain = all(_is_plain(flat[2 * at + 1]) for at, _ in changed)
                if not is_plain or self._graph.kind(node) not in (kinds.MODULE, kinds.CLASS):
                    tops.add(packages.top(owner))
        names = (name for name in self._pairing.libraries.names() if packages.top(name) in tops) if tops else ()
        return {name for name in names if name not in self._tried and not self._pairing.has_module(name)}

    def _layout_of(self, node: int) -> set[Any] | None:
        value = self._graph.object(node)
        if self._graph.kind(node) != kinds.SET or not all(map(is_constant, set.__iter__(value))):
            return None
        layout = contents.layout_of(value)
        return layout if layout == {each for each, _ in contents.recorded(self._graph, node).items} else None

    def _names_of(self, node: int, entries: list[tuple[Any, ...]]) -> list[str]:
        owner, value = self._graph.owner(node), self._graph.object(node)
        if is_a(value, ModuleType | type):
            prefix = f"{owner}.{value.__qualname__}" if is_a(value, type) else owner
            return [f"{prefix}.{key}" for _, _, _, key, _ in entries]
        return [f"a {type(value).__name__} of {owner}"]

    def _choose(
        self, node: int, _partner: int, changed: list[tuple[int, int]]
    ) -> tuple[list[tuple[Any, ...]], set[str]]:
        """The entries to send now, and the modules that they need."""
        count, flat = self._graph.recorded(node)
        owner, kind = self._graph.owner(node), self._graph.kind(node)
        entries = [(at, theirs, at < count, flat[2 * at], flat[2 * at + 1]) for at, theirs in changed]
        if kind == kinds.MODULE:
            entries = [each for each in entries if not _is_found_on_use(self._graph.object(node), owner, each)]
        elif self._graph.object(node) is linecache.cache:  # torch's import leaves a megabyte of its source there.
            entries = [each for each in entries if not modules.is_installed_source(each[3])]
        parts = [part for each in entries for part in each[3:] if not is_constant(part)]
        whole = self._try(parts) if parts else None
        if kind != kinds.FUNCTION and (
            whole is None or not (whole.imports or whole.obstacle or whole.needs_dataset or whole.natives)
        ):
            return entries, set()
        chosen, needs = [], set()
        for entry in entries:
            if (found := self._needs_of(owner, kind, entry)) is None:
                continue
            if self._can_wait(entry[4], found):
                names = {name: getattr(entry[4], name) for name in ("__name__", "__qualname__", "__module__")}
                entry, found = (*entry[:4], Call(fetching.late_function, self._graph.number(entry[4]), names)), set()
            chosen.append(entry)
            needs |= found
        return chosen, needs

    def _is_of_lacking_module(self, value: Any) -> bool:
        home = value.__module__ if is_a(value, type) else None
        is_installed = type(home) is str and self._pairing.libraries.node_of(home) is not None
        return is_installed and not self._pairing.has_module(str(home))

    def _can_wait(self, value: Any, imports: set[str]) -> bool:
        """Whether it is a function of a large package that the host lacks."""
        if type(value) is not FunctionType or self._graph.number(value) is None or modules.is_users_definition(value):
            return False
        return self._lacks_a_large_package(imports)

    def _lacks_a_large_package(self, imports: set[str]) -> bool:
        lacking = (each for each in map(packages.top, imports) if not self._pairing.has_module(each))
        return any(map(packages.has_no_import_effect, lacking))

    def _needs_of(self, owner: str, kind: int, entry: tuple[Any, ...]) -> set[str] | None:
        """None if the entry is not to be sent, or not yet."""
        *_, is_attribute, key, value = entry
        if is_constant(key) and is_constant(value):
            return set()
        is_known = packages.is_known(owner)
        if is_known and not is_attribute and kind != kinds.LIST and self._is_of_lacking_module(key):
            return None
        trial = self._try([key, value])
        obstacle = "its closure differs" if kind == kinds.FUNCTION and key == "__closure__" else trial.obstacle
        if packages.top(owner) in trial.natives:  # Its copy might claim that the host has set up what it has not.
            obstacle = obstacle or "it holds a native object of its own"
        if obstacle and not trial.is_users:
            if not is_known:
                # A flag beside it may say that the thing has been made. Without either, the host makes its own.
                scope = packages.top(owner) if packages.has_native_code(owner) else owner
                self._withheld[scope] = f"the state of {scope} has changed, and does not travel ({obstacle})"
            return None
        if trial.imports and not trial.is_users and kind in (kinds.DICT, kinds.CUSTOM_DICT, kinds.SET):
            # Nothing can look up a key that has not been imported. Its entry is compared again after that import.
            by_key = set() if is_attribute else self._try([key]).imports
            if is_a(value, type) and not is_attribute and type(key) is str and key.startswith(f"{value.__module__}."):
                by_key = trial.imports
            if by_key and (is_known or all(map(packages.has_no_import_effect, by_key))):
                return None
        is_item = kind == kinds.LIST and is_known and not trial.is_users and type(value) is not FunctionType
        if is_item and self._lacks_a_large_package(trial.imports):  # Its import puts this there, for its own use.
            return None
        if trial.needs_dataset:
            self._outcome.is_complete = False
            return None
        if trial.obstacle:
            self._outcome.doubts.append(f"a part of the state of {owner} does not travel ({trial.obstacle})")
        return trial.imports

    def _try(self, values: list[Any]) -> _Trial:
        writer = self._new_writer()
        try:
            writer.write(values)
        except RecursionError as error:
            return _Trial(set(), str(error), False, False, set())
        named = [name for name in writer.code.imports if packages.top(name) not in ("cloudpickle", "spawnloader")]
        bound = [name for name in named if packages.is_process_bound(name)]
        obstacles: Iterator[str] = iter(
            [
                *(f"a {type(value).__qualname__}: {error}" for value, error in writer.left),
                *(f"it belongs to {name}" for name in bound if not packages.is_standard(name)),
            ]
        )
        imports = {name for name in named if name not in bound and name not in self._tried}
        return _Trial(
            {
                name
                for name in imports
                if self._pairing.libraries.node_of(name) is not None and not self._pairing.has_module(name)
            },
            next(obstacles, ""),
            any(map(modules.is_users_definition, writer.code.sent.values())),
            any(_shares_with(writer, each) for each in self._unloaded),
            {package_of(kind) for kind in writer.doubted if instances.is_native(kind)},
        )


def _is_plain(value: Any) -> bool:
    return is_a(value, ModuleType) or is_constant(value)


def _shares_with(writer: LateWriter, other: Program) -> bool:
    has_view = any(snapshots.lies_in(other.regions, each) for each in writer.context.spans.regions())
    return has_view or writer.program.native.overlaps(writer.program.objects, other.native)


def _is_found_on_use(module: ModuleType, name: str, entry: tuple[Any, ...]) -> bool:
    """Whether it is a submodule, or a definition that a lazy package has noted at its first use."""
    _, position, _, key, value = entry
    # No code can name the globals that pytest adds to a module.
    if sys.modules.get(f"{name}.{key}", entry) is value or (is_a(value, ModuleType) and not key.isidentifier()):
        return True
    is_lazy = "__getattr__" in attributes_of(module) or hasattr(type(module), "__getattr__")
    if not (is_lazy and position < 0 and is_a(value, type | FunctionType)):
        return False
    return bool(value.__name__ == key and packages.top(str(value.__module__)) == packages.top(name))


def _order(entries: list[tuple[Any, ...]], positions: list[int] | None) -> list[int] | None:
    if positions is None:
        return None
    places = {entry[0]: place for place, entry in enumerate(entries)}
    return [
        ~places[at] if at in places else theirs for at, theirs in enumerate(positions) if at in places or theirs >= 0
    ]
