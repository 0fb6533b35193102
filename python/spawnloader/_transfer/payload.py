"""Everything that an iterator's workers need, in shared memory: the dataset's pickle, and then its plan."""

import pickle
from collections.abc import Callable
from typing import Any

from spawnloader._core import errors
from spawnloader._core.errors import TransferError
from spawnloader._core.messages import PayloadLocation, UserObjects
from spawnloader._transfer import large_lists, left_objects, placeholder, registry, snapshots
from spawnloader._transfer.code.definitions import Definitions
from spawnloader._transfer.context import Context
from spawnloader._transfer.packing import Hints, Packing
from spawnloader._transfer.pickler import FoundLargeList, LatePickler, Pickler
from spawnloader._transfer.plan import LeftObject, Plan
from spawnloader._transfer.reducers import multiprocessing
from spawnloader._transfer.state.settings import Modes, Surroundings

_MOST_REMEMBERED_SEARCHES = 16
_searches: dict[Any, left_objects.Findings] = {}


def pack(
    objects: UserObjects, is_light: bool, on_reduced: Callable[[Any, registry.Entry], None] | None = None
) -> tuple[Packing, list[LeftObject]]:
    """Tries the quickest way first, and again for each thing that it finds out."""
    registry.load_entry_points()
    hints = Hints(is_light)
    while True:
        packing = Packing(objects, hints, on_reduced)
        try:
            with packing.context.entered(), multiprocessing.spawning():
                packing.write()
        except FoundLargeList:
            hints.packs_lists = True
        except RecursionError:
            if hints.is_deep:
                raise TransferError(
                    "the dataset is nested too deeply to be sent to a worker, through objects that have their own way "
                    "to pickle: keep such a chain in a list, or call sys.setrecursionlimit()"
                ) from None
            hints.is_deep = True
        else:
            findings = _search(packing)
            conflicts, wrappers = _wrongly_packed_lists(packing), findings.wrappers - hints.stays
            pickler, same_objects = packing.pickler, packing.context.same_objects
            copied_nans = type(pickler) is Pickler and same_objects.is_nan_in(pickler.file.getvalue())
            copied_strings = {text for each in packing.facts for text in each.identity_strings} - hints.same_strings
            if not (conflicts or wrappers or copied_nans or copied_strings):
                return packing, _describe_left(packing, findings, objects)
            hints.unpackable |= conflicts
            hints.stays |= wrappers
            hints.has_nans |= copied_nans
            hints.same_strings |= copied_strings
        packing.release()


def _wrongly_packed_lists(packing: Packing) -> set[int]:
    """The packed lists that a worker would get wrong, as when it also gets them or their items in another way."""
    packed = packing.context.packed
    if not packed:
        return set()
    # heapq reads a list's storage directly, and is often given a list under a local name.
    if any(module.module == "heapq" for each in packing.facts for module, _ in each.imports):
        return set(packed)
    # A packed item is made anew, so it would not keep its id.
    if packing.context.changeable and packing.modules_that_use("id"):
        return packing.context.changeable
    seen = set(packing.pickler.memo.copy())
    conflicts = (seen | packing.lists_that_native_code_may_read()) & packed.keys() & packing.pickler.held_lists.keys()
    for key, shared in packed.items():
        if not seen.isdisjoint(ids := set(map(id, shared))):
            conflicts.add(key)
        seen |= ids
    return conflicts


def _search(packing: Packing) -> left_objects.Findings:
    values = [value for value, _ in packing.pickler.left]
    key = packing.script.version, id(packing.roots["dataset"]), frozenset((id(each), type(each)) for each in values)
    if key not in _searches:
        if len(_searches) >= _MOST_REMEMBERED_SEARCHES:
            del _searches[next(iter(_searches))]
        _searches[key] = left_objects.search(
            values, packing.roots.items(), packing.top_level_values(), packing.catalogue
        )
    return _searches[key]


def _describe_left(packing: Packing, findings: left_objects.Findings, objects: UserObjects) -> list[LeftObject]:
    left = []
    for value, error in packing.pickler.left:
        path = findings.paths.get(id(value), "a part of the dataset")
        origin = findings.origins.get(id(value))
        # Running a module's statement is worth its time only for an object that some function uses.
        is_in_job = path.startswith(UserObjects._fields)
        if (
            origin
            and not is_in_job
            and not any(origin.name in each.attributes or origin.name in each.inner_globals for each in packing.facts)
        ):
            origin = None
        left.append(about := left_objects.describe(value, path, error, origin))
        if value is objects.dataset and origin is None:
            raise placeholder.refusal(about, "the trainer does not read samples for workers")
        if isinstance(error, registry.MustTravel) and is_in_job:
            raise placeholder.refusal(about, "the trainer cannot use it for a worker")
    return left


class DatasetPayload:
    """Hosts read it for as long as it is held."""

    def __init__(self, objects: UserObjects, workers: int, is_light: bool) -> None:
        packing, left = pack(objects, is_light)
        context, file = packing.context, packing.pickler.file
        manifest, copies = snapshots.take(context.spans, workers)
        self.plan = plan = plan_of(packing, left, manifest)
        plan_offset = file.tell()
        pickle.dump(plan, file)
        self._segment = snapshots.new_segment(file.tell(), "the dataset's Python objects")
        self._segment.write(0, file.getbuffer())
        versions = {source.name: source.version for source in plan.code.modules}
        versions["__main__"] = packing.script.version
        self.location = PayloadLocation(self._segment.name, self._segment.size, plan_offset, versions)
        self.reusable = [*copies, *context.reusable]  # The loader's next iterator may find these unchanged.
        self.kept = context.kept
        self.sent = packing.sent
        self.left = [value for value, _ in packing.pickler.left]
        self.takes_requests = bool(left or context.on_request) or packing.may_unpickle_unsent_classes()
        self._side_table, self._fetched, self._workers = context.side_table, context.fetched, workers
        self._on_request, self._before_request = context.on_request, context.before_request
        self._definitions = packing.definitions
        self._requested: dict[str | None, bytes] = {}
        notices = context.notices
        packing.release()
        for notice in notices:
            errors.warn_once(notice)

    def side_table(self, reply_pipe: Any = None) -> list[bytes]:
        """Call it for each worker."""
        extras = [] if reply_pipe is None else [multiprocessing.reduce_reply_pipe(reply_pipe)]
        return multiprocessing.dumps_for_one_worker([*self._side_table, *extras])

    def requested(self, definition: str | None = None) -> bytes:
        """The manifest and the pickle of a definition of the script, or else of what was held back.

        All workers get the same.
        """
        if definition not in self._requested:
            for action in self._before_request if definition is None else ():
                action()
            context, code = Context(), Definitions()
            pickler = LatePickler(context, code)
            with context.entered():
                pickler.dump(self._on_request if definition is None else self._definitions[definition])
            manifest, copies = snapshots.take(context.spans, self._workers)
            self.reusable += copies
            self.kept += context.kept
            self.sent.update(code.sent)
            self._requested[definition] = pickle.dumps((manifest, pickler.file.getvalue()))
        return self._requested[definition]


def plan_of(packing: Packing, left: list[LeftObject], manifest: snapshots.Manifest) -> Plan:
    code = packing.code()
    for about in left:
        if about.origin:
            code.wanted.setdefault(about.origin.module, set()).add(about.origin.name)
    return Plan(code, Surroundings(), Modes(), left, manifest, large_lists.segments_in_use())
