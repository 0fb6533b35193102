"""Large lists are packed once, and still behave as lists."""

import array
import builtins
import collections
import copy
import dataclasses
import functools
import gc
import json
import math
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from spawnloader._transfer.code import call_arguments

import spawnloader
from calls import Calls
from spawnloader import _native
from spawnloader._transfer import large_lists
from support import assert_same, in_worker, loader_of

COUNT = large_lists.SHORTEST
Pair = collections.namedtuple("Pair", "path label")


@dataclasses.dataclass
class Record:
    name: str
    boxes: list


@dataclasses.dataclass(slots=True)
class Slotted:
    name: str


def is_packed(items):
    return builtins.type(items) is large_lists.LazyList


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters(), max_size=4)
    | st.binary(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=2) | st.integers(), inner, max_size=3)
        | st.builds(Record, st.text(max_size=2), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(st.lists(VALUES, max_size=6), st.lists(st.integers(0, 5), max_size=3))
def test_packing_keeps_values_types_and_shared_parts(items, repeats):
    items += [[items[position]] for position in repeats if position < len(items)]
    data, table, _, _ = _native.pack_list(items, functools.partial(large_lists._way_of, len(items)), [])
    made = _native.unpack_items(data, table, {}, 0, len(items))
    assert repr(made) == repr(items)
    parts = lambda values: [each[0] if type(each) is list and each else each for each in values]
    aliasing = lambda values: [[a is b for b in values] for a in values if isinstance(a, list | dict | Record)]
    assert aliasing(made + parts(made)) == aliasing(items + parts(items))


@settings(max_examples=200)
@given(st.binary(max_size=40))
def test_damaged_bytes_give_an_error_and_no_crash(tail):
    data = memoryview((1).to_bytes(8, "little") + (24).to_bytes(8, "little") * 2 + tail)
    try:
        assert len(_native.unpack_items(data, [], {}, 0, 1)) == 1
    except (ValueError, IndexError, TypeError):
        assert tail[:1] not in (b"\0", b"\1", b"\2")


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
def test_each_kind_of_item_is_packed_and_a_change_between_epochs_arrives(kind):
    items = [KINDS[kind](n) for n in range(COUNT)]
    loader = loader_of(lambda _: (is_packed(items), items[0], items[-1], len(items)), 1, 1)
    for change in (
        lambda: None,
        lambda: None,
        lambda: items.__setitem__(0, KINDS[kind](-5)),
        items.reverse,
        lambda: items.append(items.pop(3)),
    ):
        change()
        [(was_packed, first, last, length)] = loader
        assert (was_packed, length) == (True, len(items))
        assert repr((first, last)) == repr((items[0], items[-1]))


def test_a_change_inside_an_item_arrives_and_an_unchanged_list_is_not_copied_again():
    items = [{"weights": np.zeros(2), "record": Record("a", [])} for _ in range(COUNT)]
    loader = loader_of(lambda _: (items[7]["weights"].sum(), items[8]["record"].name), 1, 1)
    segments = lambda: [each.segment.name for each in loader._spawnloader.snapshots if hasattr(each, "table")]
    assert list(loader) == [(0, "a")]
    before = segments()
    assert (list(loader), segments()) == ([(0, "a")], before)
    items[7]["weights"][1], items[8]["record"].name = 3, "b"
    assert list(loader) == [(3, "b")]


USES = {
    "reading": lambda items: (
        items[5:9:2],
        items[np.int64(-1)],
        isinstance(items, list),
        bool(items),
        sum(items),
        len(items),
    ),
    "asking its type": lambda items: [
        (type(items) is list, items.__class__, {list: "found"}[type(items)], items.reverse()) for _ in range(2)
    ],
    "searching": lambda items: (
        7 in items,
        items.index(9),
        items.count(3),
        items == list(range(COUNT)),
        list(range(COUNT)) == items,
    ),
    "adding": lambda items: (
        ([1] + items)[:3],  # noqa: RUF005
        (items + items)[-1],
        len(items * 2),
        [*items][4],
        next(reversed(items)),
    ),
    "converting": lambda items: (
        json.dumps(items)[:9],
        np.array(items).sum(),
        torch.tensor(items)[3].item(),
        tuple(items)[2],
        repr(items)[:9],
    ),
    "copying": lambda items: [
        (type(each), len(each))
        for each in (copy.copy(items), copy.deepcopy(items), pickle.loads(pickle.dumps(items)), items.copy())
    ],
    "changing": lambda items: (items.append(1), items.sort(reverse=True), items.pop(), items[:2], len(items)),
    "shuffling": lambda items: (random.Random(0).shuffle(items), items[:3], random.Random(0).sample(items, 2)),
    "growing while read": lambda items: sum(items.append(-1) or 1 if each == 3 else 1 for each in items),
}


@pytest.mark.parametrize("use", USES)
def test_a_packed_list_behaves_as_a_list(use):
    items, function = list(range(COUNT)), USES[use]
    assert in_worker(lambda: (is_packed(items), function(items))) == (True, function(items))


def test_type_keeps_its_other_uses_beside_a_packed_list():
    items = list(range(COUNT))

    def other_uses():
        class Meta(type):
            def __call__(cls):
                return "called"

        made, special = type("Made", (), {"size": 3}), Meta("Special", (), {})
        return (
            (
                type(items[3]),
                type(int) is type,
                type(made) is type,
                type(special) is Meta,
                type.__name__,
                str(type[int]),
            ),
            (isinstance(int, type), isinstance(3, type), isinstance(int, Meta), isinstance(special, Meta)),
            (issubclass(Meta, type), issubclass(builtins.type, type), issubclass(builtins.type, Meta)),
            (made.__module__, made().size, special.__module__, special()),
        )

    assert in_worker(lambda: (is_packed(items), other_uses())) == (True, other_uses())
    assert in_worker(lambda: type is builtins.type)


def test_a_list_that_the_code_passes_whole_to_an_unknown_library_is_not_packed():
    numbers, others = list(range(COUNT)), list(range(COUNT))
    record = Record("", list(range(COUNT)))

    def convert():
        return array.array("i", numbers).tolist(), array.array("i", record.boxes).tolist(), len(np.array(others))

    assert in_worker(lambda: (is_packed(others), convert())) == (True, (numbers, numbers, COUNT))


def test_such_a_list_is_followed_through_variables_and_functions():
    aliased, argument, keyword, unrelated = (list(range(COUNT)) for _ in range(4))

    def as_array(positional=None, named=None):
        return array.array("i", positional or named).tolist()

    def convert():
        local = aliased if len(unrelated) else None
        return array.array("i", local).tolist(), as_array(argument), as_array(named=keyword)

    assert in_worker(lambda: (is_packed(unrelated), convert())) == (True, (aliased,) * 3)


def test_an_import_in_one_cell_counts_for_a_call_in_another():
    cells = ["import pyarrow as pa", "def broken(:", "def get(self):\n    return pa.array(self.paths)"]
    assert call_arguments.by_package([("", cell) for cell in cells]) == {"pyarrow": {".paths"}}


def test_a_bad_index_raises_as_for_a_list():
    items = list(range(COUNT))
    with pytest.raises(IndexError, match="list index out of range"):
        in_worker(lambda: items[COUNT])
    with pytest.raises(TypeError, match="list indices must be integers"):
        in_worker(lambda: items["a"])


def test_a_workers_change_to_an_item_lasts_and_aliases_hold():
    settings = {"scale": 1}
    items = [{"seen": 0, "settings": settings} for _ in range(COUNT)]
    same, some = items, items[:2]
    alone = [[n] for n in range(COUNT)]

    def change():
        items[1]["seen"] += 1
        items[0]["settings"]["scale"] = alone[3][0] = 5
        return (
            same[1]["seen"],
            some[1]["seen"],
            items[9]["settings"]["scale"],
            settings["scale"],
            is_packed(alone),
            alone[3],
        )

    assert in_worker(change) == (1, 1, 5, 5, True, [5])


@pytest.mark.parametrize("library", [np, torch])
def test_rows_of_one_array_stay_its_views(library):
    table = library.zeros((COUNT, 3))
    rows = list(table)

    def change():
        table[4, 1] = 2
        return is_packed(rows), rows[4].tolist(), tuple(library.stack(rows).shape)

    assert in_worker(change) == (True, [0, 2, 0], (COUNT, 3))


def test_a_list_may_be_the_dataset_and_the_switch_turns_packing_off():
    samples = [(np.full(2, n), n) for n in range(COUNT)]
    assert_same(*(list(spawnloader.DataLoader(samples, COUNT // 2, num_workers=workers)) for workers in (1, 0)))
    assert not in_worker(lambda: is_packed(samples), light_hosts=False)


def test_an_array_of_objects_is_packed_and_arrives_whole():
    names = np.array([f"{n}.jpg" for n in range(COUNT)], object)
    loader = spawnloader.DataLoader(
        Calls(lambda _: (names[3], names[::2][-1], names.dtype.kind), 1), None, num_workers=1, collate_fn=tuple
    )
    for name in ("3.jpg", "changed"):
        names[3] = name
        batches = iter(loader)
        assert any(hasattr(each, "table") for each in batches.history.snapshots)
        assert list(batches) == [(name, f"{COUNT - 2}.jpg", "O")]


def test_a_host_makes_an_arrays_constants_once_and_frees_them_after_their_loader():
    names = np.array([f"{n}.jpg" for n in range(COUNT)], object)
    boxes = np.fromiter(([n] for n in range(COUNT)), object)

    def change(_):
        seen = names[3], list(boxes[3]), any(names[3] is made[3] for made in large_lists._constants.values())
        address = object.__repr__(names[3])
        names[3] = "changed"
        boxes[3].append(0)
        return seen, (os.getpid(), address)

    spawnloader.shutdown()
    loader = spawnloader.DataLoader(Calls(change, 1), None, num_workers=1, collate_fn=tuple)
    [(first, place)], [(second, same_place)] = list(loader), list(loader)
    assert (first, second, place) == (("3.jpg", [3], True), first, same_place)
    del loader
    gc.collect()
    assert in_worker(lambda: (os.getpid(), len(large_lists._constants))) == (place[0], 0)


@pytest.mark.parametrize("length", [4, COUNT])
@pytest.mark.parametrize("holder", [list, lambda items: np.array(items, object), lambda items: dict(enumerate(items))])
def test_a_missing_value_is_still_the_named_nan(holder, length):
    items = holder([np.nan, math.nan, float("nan"), *["text"] * (length - 3)])
    look = lambda: [(items[n] is np.nan, items[n] is math.nan, items[n] != items[n]) for n in range(4)]
    assert in_worker(look) == in_worker(look) == look()
