"""Everything that an iterator's workers get at first, in shared memory: the dataset's program, and its plan."""

import dataclasses
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from spawnloader._compat import mp_internals
from spawnloader._core import bytecode, errors
from spawnloader._core.introspection import is_a, package_of
from spawnloader._core.messages import PayloadLocation, UserObjects
from spawnloader._core.pickling import Call
from spawnloader._transfer import modules, own_ways, packages, registry, snapshots
from spawnloader._transfer.context import Context
from spawnloader._transfer.plan import HASHED, Doubt, LeftObject, Plan
from spawnloader._transfer.receive import rebuild, statements
from spawnloader._transfer.receive.bulk import give_class
from spawnloader._transfer.reducers import multiprocessing
from spawnloader._transfer.remote import placeholder
from spawnloader._transfer.send import (
    additions,
    bulk,
    effects,
    fork_hooks,
    import_plan,
    left_objects,
    light_tensors,
    shared_arrays,
    subclasses,
)
from spawnloader._transfer.send.bulk import Bulk
from spawnloader._transfer.send.definitions import Lazy
from spawnloader._transfer.send.detached import detached
from spawnloader._transfer.send.reach import Reach
from spawnloader._transfer.send.writer import Program, Writer
from spawnloader._transfer.state import settings
from spawnloader._transfer.state.libraries import Libraries

# The state of the trainer's installed packages at the latest iter(). Threads that answer workers read it too.
lock = threading.RLock()
_libraries: list[Libraries] = []


def libraries() -> Libraries:
    if not _libraries:
        _libraries.append(Libraries())
    return _libraries[0]


def _after_fork() -> None:
    """A child lacks the thread that was answering a worker, which may have left the graph half changed."""
    global lock
    if not lock.acquire(blocking=False):
        _libraries.clear()
    lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


class MustStay(Exception):  # noqa: N818
    """The loader needs something that can be neither sent nor served."""


@dataclasses.dataclass
class _Hints:
    """What earlier attempts at the same program have found out."""

    bulk: list[Bulk] | None = None
    bulk_has_arrays: bool = True
    shares_memory: bool = False
    stays: set[int] = dataclasses.field(default_factory=set)
    makers: dict[int, tuple[str, FunctionType]] = dataclasses.field(default_factory=dict)


class Attempt(Writer):
    """The dataset's program leaves on the stack, among others, the user's objects and the registered states."""

    def __init__(self, is_light: bool, hints: _Hints) -> None:
        program = Program(hints.bulk or (), libraries().graph, marks_nodes=True)
        super().__init__(program, Context(is_light), Reach(is_light), hints.stays)
        self.hints, self.context.shares_memory = hints, hints.shares_memory
        self.large_objects: list[Any] = []
        self.remade: list[tuple[Any, str]] = []
        self.shared_arrays: frozenset[int] = frozenset()
        if hints.bulk is None:
            self.large = bulk.SHORTEST
        for each in hints.bulk or ():
            self.code.imports |= each.imports
            self.code.installed |= each.installed

    def substitute(self, value: Any) -> tuple[bool, Any] | None:
        is_large = type(value) in (list, tuple, dict, set, frozenset) and len(value) >= self.large
        if is_large and libraries().graph.number(value) is None:
            self.large_objects.append(value)
            return False, (int, ())
        return super().substitute(value)

    def leave(self, value: Any, error: Exception) -> Any:
        reduced = super().leave(value, error)
        if id(value) not in self.hints.makers:
            return reduced
        place, maker = self.hints.makers[id(value)]
        self.remade.append((value, place))
        return statements.make_again, (maker, place, reduced[1][0])

    def write_job(self, objects: UserObjects, calls: list[effects.NativeCall]) -> None:
        self.code.roots.update(objects._asdict())
        earlier = self.hints.bulk or []
        if records := [pair for each in earlier for pair in each.records]:
            self.write([Call(give_class, blank, type(record)) for record, blank in records])
        for call in calls:
            if call.function is not None:
                self.write(Call(statements.call_again, call.package, call.function, f"{call.path}, line {call.line}"))
        init = detached(objects.worker_init_fn) if self.context.is_light else objects.worker_init_fn
        self.write(objects._replace(collate_fn=self.code.lazily(objects.collate_fn), worker_init_fn=init))
        self.write(settings.Registered([(get, put, get()) for get, put in registry.states]))
        self.write(settings.warning_filters())
        hooks = [hook for package, hook in fork_hooks.of_the_process() if not package]
        hooks += [
            Call(statements.bound, *pair)
            for pair in fork_hooks.of_objects()
            if any(each.native.has_copied(pair[1]) for each in (*earlier, self.program))
        ]
        self.write(statements.ForkHooks(hooks, [package for package, _ in fork_hooks.of_the_process()]))
        self.write(Lazy(self._additions, set()))

    def _additions(self, sent: set[additions.Place]) -> tuple[Any, ...]:
        """Those to modules, and the subclasses that a library may ask for. The code of either may name others."""
        new = {place: value for place, value in additions.named_in(self.code.names) if place not in sent}
        steps = [Call(rebuild.add_if_missing, *each) for each in new.items()]
        used = {*map(packages.top, self.code.imports), *self.code.deferred}
        is_asked = not (self.code.sends_subclasses or used.isdisjoint(subclasses.asking_packages()))
        self.code.sends_subclasses |= is_asked
        rest = [*steps, Lazy(self.code.rest), Lazy(self._additions, sent | new.keys())]
        return len, (rest if new or is_asked else [],)

    def release(self) -> None:
        """Lets go of the dataset at once. This object is part of cycles, which only the collector would free."""
        vars(self.code).clear()
        vars(self).clear()


def write(
    objects: UserObjects, workers: int, is_light: bool, calls: list[effects.NativeCall], lists_reducers: bool = False
) -> tuple[Attempt, list[LeftObject]]:
    """Tries the quickest way first, and again for each thing that it finds out."""
    registry.load_entry_points()
    hints = _Hints()
    while True:
        attempt = Attempt(is_light, hints)
        attempt.reduced = {} if lists_reducers else None
        with multiprocessing.spawning():
            attempt.write_job(objects, calls)
        if large := attempt.large_objects:
            attempt.program.objects.clear()
            attempt.release()
            # What only this list holds was made by a reducer, and will not be met again.
            lasting = [large[place] for place in range(len(large)) if sys.getrefcount(large[place]) > 2]
            hints.bulk = bulk.programs_for(lasting, libraries().graph, workers, hints.bulk_has_arrays)
            continue
        in_bulk = (region for each in hints.bulk or () for region in each.regions)
        attempt.shared_arrays = shared_arrays.add_to(attempt.context.spans, libraries().graph, in_bulk)
        if attempt.shared_arrays and not hints.shares_memory:
            hints.shares_memory = True
            attempt.release()
            continue
        if any(
            each.regions and snapshots.overlap(each.regions, attempt.context.spans.regions())
            for each in hints.bulk or ()
        ):
            hints.bulk, hints.bulk_has_arrays = None, False
            attempt.release()
            continue
        values = [value for value, _ in attempt.left]
        findings = left_objects.search(values, attempt.code.roots.items())
        wrappers, makers = findings.wrappers - hints.stays, _makers(attempt)
        if not (wrappers or makers):
            return attempt, _describe_left(attempt, findings, objects)
        hints.stays |= wrappers
        hints.makers |= makers
        attempt.release()


def _calls_any(code: Reach, *builtins: str) -> bool:
    return any(not bytecode.of(each).globals.isdisjoint(builtins) for _, each in code.codes)


def _holds_an_id(attempt: Attempt) -> bool:
    """Whether a number is the id of one of the objects, as a key in a cache is, and some code may use it as that."""
    programs = [each.native for each in (*(attempt.hints.bulk or ()), attempt.program)]
    may_be_used = _calls_any(attempt.code, "id") or not all(map(packages.is_known, attempt.code.imports))
    return may_be_used and any(owner.is_named_by_address(holder) for owner in programs for holder in programs)


def _makers(attempt: Attempt) -> dict[int, tuple[str, FunctionType]]:
    """For the globals that do not pickle, and that a host can make as stock spawn would have."""
    found = {}
    for value, error in attempt.left:
        if id(value) in attempt.hints.makers or id(value) not in attempt.code.globals:
            continue
        # A new file or connection is not the same one, and a new iterator would start again.
        is_outward = hasattr(type(value), "fileno") or is_a(value, Iterator) or isinstance(error, registry.NotServed)
        home = str(type(value).__module__)
        if (
            is_outward
            or modules.is_users(home)
            or (packages.is_process_bound(home) and package_of(type(value)) != "ctypes")
        ):
            continue
        namespace, name = attempt.code.globals[id(value)]
        lines = {code.co_firstlineno for each, code in attempt.code.codes if each is namespace}
        if maker := effects.maker_of(namespace, name, lines):
            found[id(value)] = f"{name} of {namespace['__file__']}", maker
    return found


def _describe_left(attempt: Attempt, findings: left_objects.Findings, objects: UserObjects) -> list[LeftObject]:
    left = []
    for value, error in attempt.left:
        path = findings.paths.get(id(value), "a part of the dataset")
        left.append(about := placeholder.describe(value, path, error))
        if value is objects.dataset or (
            isinstance(error, registry.MustTravel) and path.startswith(UserObjects._fields)
        ):
            raise MustStay(f"{path} (a {about.type_name}) cannot be sent to a worker ({about.reason})")
    return left


def doubts_of(attempt: Attempt, calls: list[effects.NativeCall]) -> list[Doubt]:
    graph, found = libraries().graph, []
    for kind, values in attempt.doubted.items():
        nodes = [graph.number(each) for each in values[:100]]
        found.append(Doubt(own_ways.doubt(kind), nodes=() if None in nodes or values[100:] else tuple(nodes)))  # type: ignore[arg-type]
    found += [Doubt(f"{place} is made again in each worker") for _, place in attempt.remade]
    if any(map(attempt.program.native.has_copied, attempt.context.buffers)):
        found.append(Doubt("an array and the buffer that it lies in are apart in a worker"))
    if _holds_an_id(attempt):
        found.append(Doubt("the dataset holds the id() of one of its objects, which has another in a worker"))
    found += subclasses.doubts("__subclasses__" in attempt.code.names)
    for call in calls:
        if call.function is None:
            found.append(Doubt(f"{call.name}() in {call.path}, line {call.line}, may set native state", call.package))
    return found


class DatasetPayload:
    """Hosts read it for as long as it is held."""

    def __init__(
        self,
        objects: UserObjects,
        workers: int,
        is_light: bool,
        lists_reducers: bool = False,
        needed_torch: str = "",
        prepare: light_tensors.Prepare | None = None,
    ) -> None:
        """`needed_torch` says why an earlier iterator's workers imported torch, if they did."""
        with lock:
            libraries().update()
            self.namespaces = import_plan.users_namespaces(libraries().users)
            self.calls = [call for each in self.namespaces.values() for call in effects.native_calls(each)]
            try:
                attempt, left = write(objects, workers, is_light, self.calls, lists_reducers)
            except RecursionError as error:
                raise MustStay(f"the dataset cannot be sent to a worker ({error})") from None
            self.bulk = attempt.hints.bulk or []
            imports = import_plan.make(attempt, libraries(), self.namespaces)
            doubts = doubts_of(attempt, self.calls)
            if needed_torch:
                self.light_tensors = light_tensors.Decision(None, f"in an earlier epoch, {needed_torch}")
                imports.first.insert(0, "torch")
            else:
                self.light_tensors = light_tensors.decide(objects, attempt, self.bulk, prepare)
        self.context, self.code, self.program = attempt.context, attempt.code, attempt.program
        self.later_programs: list[Program] = []
        self.left = [value for value, _ in attempt.left]
        self.reduced, self.remade, self.shared_arrays = attempt.reduced, attempt.remade, attempt.shared_arrays
        manifest, self.copies = snapshots.take(self.context.spans, workers)
        self.program.regions = manifest.regions
        self.copies += (copy for each in self.bulk for copy in each.copies)
        self._program_segment, place = snapshots.share(self.program.native.program(), "the dataset's Python objects")
        self.program.native.forget_program()
        self.plan = Plan(
            *(imports, settings.Surroundings(), settings.Modes(), left, doubts, manifest, place),
            permit=self.light_tensors.permit,
            bulk=[each.place for each in self.bulk],
            bulk_in_use=bulk.segments_in_use(),
            first_process_number=mp_internals.take_process_numbers(workers),
            string_hash=hash(HASHED) if _calls_any(self.code, "hash", "set", "frozenset") else 0,
        )
        self._plan_segment, place = snapshots.share(pickle.dumps(self.plan), "the dataset's Python objects")
        native_calls = frozenset(f"{each.name} {each.path} {each.line}" for each in self.calls)
        self.location = PayloadLocation(tuple(place), native_calls)
        self.reusable: list[Any] = [*self.copies, *self.bulk]  # The loader's next iterator may use them.
        vars(attempt).clear()
        for notice in self.context.notices:
            errors.warn_once(notice)

    def side_table(self, pipe_ends: list[Any]) -> list[bytes]:
        """Call it for each worker. The pipes come last."""
        values = [*self.context.side_table, *map(multiprocessing.reduce_pipe_end, pipe_ends)]
        return multiprocessing.dumps_for_one_worker(values)
