"""Large lists and dicts arrive as what they are, and later epochs use them again while neither side changes them."""

import array
import collections
import dataclasses
import gc
import math
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import spawnloader
from spawnloader import _native
from spawnloader._pipelines.batches.packed_samples import packed
from spawnloader._transfer.context import Context
from spawnloader._transfer.receive import bulk as kept_in_host
from spawnloader._transfer.receive import reader
from spawnloader._transfer.send import bulk
from spawnloader._transfer.send.reach import Reach
from spawnloader._transfer.send.writer import Program, Writer
from support import assert_same, in_worker, loader_of

COUNT = bulk.SHORTEST
Pair = collections.namedtuple("Pair", "path label")


@dataclasses.dataclass
class Record:
    name: str
    boxes: list


@dataclasses.dataclass(slots=True)
class Slotted:
    name: str


KEYS = st.text(max_size=2) | st.integers()
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | st.binary(max_size=4) | KEYS | st.sets(KEYS),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def program_for(value):
    writer = Writer(Program([], None, False), Context(), Reach(False))
    writer.write(value)
    return bytes(writer.program.native.program())


def run(program):
    return _native.run_program(memoryview(program), [[]], reader.Reader())[0]


@settings(max_examples=200)
@given(st.lists(VALUES, max_size=6), st.lists(st.integers(0, 5), max_size=3))
def test_a_program_keeps_values_types_order_and_shared_parts(items, repeats):
    items += [[items[position]] for position in repeats if position < len(items)]
    made = run(program_for(items))
    assert repr(made) == repr(items)
    parts = lambda values: [each[0] if type(each) is list and each else each for each in values]
    aliasing = lambda values: [[a is b for b in values] for a in values if isinstance(a, list | dict | set)]
    assert aliasing(made + parts(made)) == aliasing(items + parts(items))


def test_a_program_that_is_cut_short_gives_an_error_or_less_and_no_crash():
    value = [{"name": "données", 3: (1.5, b"ab", {1, 2})}]
    program = program_for(value)
    refused = 0
    for length in range(1, len(program)):
        try:
            run(program[:length])
        except (ValueError, IndexError):
            refused += 1
    assert refused > 10 and run(program) == value


KINDS = {
    "strings": lambda n: f"données/{n}.jpg",
    "pairs": lambda n: (f"{n}.jpg", n),
    "paths": lambda n: Path("data", str(n)),
    "named": lambda n: Pair(str(n), np.int32(n)),
    "dicts": lambda n: {"id": n, "boxes": [[n, 0.5]]},
    "records": lambda n: Record(str(n), [n]),
    "slotted": lambda n: Slotted(str(n)),
    "arrays": lambda n: np.full((2, 3), n, np.float32),
    "tensors": lambda n: (torch.full((2,), n), n),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_is_a_list_and_a_change_between_epochs_arrives(kind):
    items = [KINDS[kind](n) for n in range(COUNT)]
    loader = loader_of(lambda _: (type(items) is list, items[0], items[-1], len(items)), 1, 1)
    for change in (lambda: None, lambda: None, lambda: items.__setitem__(0, KINDS[kind](-5)), items.reverse):
        change()
        [(is_list, first, last, length)] = loader
        assert (is_list, length) == (True, len(items))
        assert repr((first, last)) == repr((items[0], items[-1]))


def test_native_code_takes_a_long_list():
    numbers = list(range(COUNT))
    assert in_worker(lambda: array.array("i", numbers).tolist()) == numbers


@pytest.mark.parametrize("holder", [list, lambda items: dict(enumerate(items))], ids=["list", "dict"])
def test_a_host_keeps_unchanged_data_and_sees_a_change_on_either_side(holder):
    items = holder([{"boxes": [n]} for n in range(COUNT)])
    changes = [False]

    def look(_):
        seen = list(items[7]["boxes"]), (os.getpid(), id(items[7]))
        if changes[0]:
            items[7]["boxes"].append("a worker's")
        return seen

    spawnloader.shutdown()
    loader = loader_of(look, 1, 1)
    [first], [second] = list(loader), list(loader)
    assert first == second and first[0] == [7]
    changes[0] = True
    assert [boxes for _ in range(2) for boxes, _ in loader] == [[7], [7]]
    items[7]["boxes"][0] = 8
    assert [boxes for boxes, _ in loader] == [[8]]


@dataclasses.dataclass(frozen=True)
class Frozen:
    name: str


class Renamed(Record):
    pass


def reshape(item):
    item.shape = (3, 2)


# How to make an item, and changes of it in place.
CHANGES = {
    "attribute": (KINDS["records"], lambda item: setattr(item, "name", item.name + "!")),
    "new attribute": (KINDS["records"], lambda item: vars(item).update({str(len(vars(item))): 1})),
    "new dict": (KINDS["records"], lambda item: setattr(item, "__dict__", {"name": item.name + "!", "boxes": []})),
    "class": (KINDS["records"], lambda item: setattr(item, "__class__", Renamed)),
    "slot": (KINDS["slotted"], lambda item: setattr(item, "name", item.name + "!")),
    "frozen": (lambda n: Frozen(str(n)), lambda item: object.__setattr__(item, "name", item.name + "!")),
    "in a named tuple": (lambda n: Pair(Path(str(n)), [np.int32(n)]), lambda item: item.label.append(1)),
    "array's items": (KINDS["arrays"], lambda item: item.__iadd__(1)),
    "array's shape": (KINDS["arrays"], reshape),
    "array's dtype": (KINDS["arrays"], lambda item: setattr(item, "dtype", np.dtype("i4"))),
    "array's flag": (KINDS["arrays"], lambda item: item.setflags(write=False)),
    "array in a record": (lambda n: Record(str(n), np.arange(3)), lambda item: item.boxes.__iadd__(1)),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_host_keeps_records_and_arrays_and_sees_a_change_in_place_on_either_side(case):
    make, change = CHANGES[case]
    items, changes = [make(n) for n in range(COUNT)], [False]
    kind = type(items[7])

    def expected():
        return repr([items[7], getattr(items[7], "__dict__", None), kind is np.ndarray and items[7].flags.writeable])

    def look(_):
        [kept] = kept_in_host.kept.values()
        seen = expected(), isinstance(items[7], kind), os.getpid() in vars(kept).setdefault("seen_by", [])
        kept.seen_by.append(os.getpid())
        if changes[0]:
            change(items[7])
        return seen

    loader = loader_of(look, 1, 1)
    list(loader)
    assert [seen for _ in range(3) for seen in loader][-1] == (expected(), True, True)
    changes[0] = True
    assert [seen[:2] for _ in range(3) for seen in loader] == [(expected(), True)] * 3
    changes[0], before = False, expected()
    list(loader)
    change(items[7])
    assert [seen[0] for seen in loader] == [expected()] != [before]


def test_records_get_the_methods_that_their_class_has_at_each_epoch():
    class Item:
        def __init__(self, number):
            self.number = number

    items = [Item(n) for n in range(COUNT)]
    loader = loader_of(lambda _: (items[3].value(), items[3], Item.first is items[0]), 1, 1)
    for factor in (1, 2, 3):
        Item.value, Item.first = lambda self, factor=factor: self.number * factor, items[0]
        [(value, item, is_first)] = loader
        assert (value, type(item), is_first) == (3 * factor, Item, True)
    Item.__setstate__ = lambda self, state: vars(self).update(state)
    assert [value for value, *_ in loader] == [9]


@pytest.mark.parametrize("key", [lambda item: item, lambda item: (1, item)], ids=["itself", "in a tuple"])
def test_a_record_with_its_own_hash_is_found_as_a_key(key):
    table = {key(Frozen(str(n))): n for n in range(COUNT)}
    loader = loader_of(lambda _: table[key(Frozen("7"))], 1, 1)
    assert [*loader, *loader] == [7, 7]


def test_a_view_of_an_array_in_a_long_list_stays_its_view_in_each_epoch():
    items, views = [np.zeros(4) for _ in range(COUNT)], []

    def change(_):
        for view in views:
            view += 1
        return items[5].tolist()

    loader = loader_of(change, 1, 1)
    assert list(loader) == [[0, 0, 0, 0]]
    views.append(items[5][2:])
    assert [*loader, *loader] == [[0, 0, 1, 1]] * 2


def test_a_host_frees_large_data_after_its_loader():
    items = [[n] for n in range(COUNT)]
    spawnloader.shutdown()
    loader = loader_of(lambda _: (os.getpid(), len(kept_in_host.kept), items[0]), 1, 1)
    [(pid, kept, _)] = loader
    del loader
    gc.collect()
    assert (kept, in_worker(lambda: (os.getpid(), len(kept_in_host.kept)))) == (1, (pid, 0))


def objects_in_host():
    def count():
        gc.collect()
        return os.getpid(), gc.get_freeze_count() + len(gc.get_objects())

    return in_worker(count)


@pytest.mark.parametrize("length", [1, COUNT])
def test_a_host_does_not_grow_with_each_loader(length):
    def load():
        items = [[] for _ in range(length)]
        for each in items:
            each.append(each)
        assert in_worker(lambda: len(items)) == length

    spawnloader.shutdown()
    counts = []
    for loaders in (3, 10):
        for _ in range(loaders):
            load()
        gc.collect()
        counts.append(objects_in_host())
    (pid, before), (same_pid, after) = counts
    assert pid == same_pid and after - before < 100


def test_a_workers_change_to_an_item_lasts_and_aliases_hold():
    settings = {"scale": 1}
    items = [{"seen": 0, "settings": settings} for _ in range(COUNT)]
    same, some = items, items[:2]

    def change():
        items[1]["seen"] += 1
        items[0]["settings"]["scale"] = 5
        return same[1]["seen"], some[1]["seen"], items[9]["settings"]["scale"], settings["scale"]

    assert in_worker(change) == in_worker(change) == (1, 1, 5, 5)


@pytest.mark.parametrize("library", [np, torch])
def test_rows_of_one_array_stay_its_views(library):
    table = library.zeros((COUNT, 3))
    rows = list(table)

    def change():
        table[4, 1] = 2
        return rows[4].tolist(), tuple(library.stack(rows).shape)

    assert in_worker(change) == ([0, 2, 0], (COUNT, 3))


def test_a_list_may_be_the_dataset():
    samples = [(np.full(2, n), n) for n in range(COUNT)]
    assert_same(*(list(spawnloader.DataLoader(samples, COUNT // 2, num_workers=workers)) for workers in (1, 0)))


def test_an_array_of_objects_arrives_whole_and_without_a_workers_changes():
    names = np.array([f"{n}.jpg" for n in range(COUNT)], object)

    def look(_):
        seen = names[3], names[::2][-1], names.dtype.kind
        names[3] = "a worker's"
        return seen

    loader = loader_of(look, 1, 1)
    for name in ("3.jpg", "3.jpg", "changed"):
        names[3] = name
        assert list(loader) == [(name, f"{COUNT - 2}.jpg", "O")]


@pytest.mark.parametrize("length", [4, COUNT])
@pytest.mark.parametrize("holder", [list, lambda items: np.array(items, object), lambda items: dict(enumerate(items))])
def test_a_missing_value_is_still_the_named_nan(holder, length):
    items = holder([np.nan, math.nan, float("nan"), *["text"] * (length - 3)])
    look = lambda: [(items[n] is np.nan, items[n] is math.nan, items[n] != items[n]) for n in range(4)]
    assert in_worker(look) == in_worker(look) == look()


def test_a_folders_samples_are_packed_once_and_again_after_a_change():
    samples, owner = [(f"données/\udc80{n}.jpg", n % 7) for n in range(COUNT)], Record("", [])
    first = packed(samples, owner)
    assert first is not samples and packed(samples, owner) is first
    assert in_worker(lambda: [first[n] for n in range(len(first))]) == samples
    samples[5] = ("other.jpg", -1)
    assert packed(samples, owner)[5] == samples[5]
    samples[5] = ["other.jpg", -1]
    assert packed(samples, owner) is samples
