"""An instance of the user's class arrives as a fork would have it, although its class was not written for pickle."""

import collections
import dataclasses
import typing
import zlib

import pytest

from spawnloader._transfer.send import bulk
from support import in_worker, run_as_main

CONTENTS = {
    list: [[1, 2]],
    tuple: [[1, 2]],
    set: [[1, 2]],
    frozenset: [[1, 2]],
    collections.deque: [[1, 2], 5],
    dict: [{"b": 1, "a": 2}],
    collections.Counter: [{"b": 1, "a": 2}],
    collections.OrderedDict: [{"b": 1, "a": 2}],
    collections.defaultdict: [int, {"b": 1, "a": 2}],
    str: ["text"],
    bytes: [b"text"],
    int: [7],
    float: [0.5],
    complex: [2j],
    object: [],
}


def refuse(*_):
    raise AssertionError("the class's own code ran")


@pytest.mark.parametrize("base", CONTENTS)
def test_none_of_its_methods_runs(base):
    kind = type("Special", (base,), {})
    value = kind(*CONTENTS[base])
    value.owner, value.size = [value], 3
    expected = None if base is object else repr(value)
    for name in ("__new__", "__init__", "__setitem__", "__setattr__", "append", "extend", "add", "update"):
        setattr(kind, name, refuse)
    look = lambda: (type(value) is kind, expected and repr(value), list(vars(value)), value.owner[0] is value)
    assert in_worker(look) == (True, expected, ["owner", "size"], True)


def test_an_ordered_dict_keeps_an_order_that_was_changed():
    class Recent(collections.OrderedDict):
        pass

    recent = Recent(a=1, b=2)
    recent.move_to_end("a")
    assert in_worker(lambda: list(recent)) == ["b", "a"]


def test_a_named_tuple_with_a_constructor_of_its_own_and_slots():
    class Pair(typing.NamedTuple):
        stem: str
        suffix: str

    class Name(Pair):
        def __new__(cls, name):
            return super().__new__(cls, *name.split("."))

    class Sized:
        __slots__ = ("__hidden", "size", "unset")

        def __new__(cls, size):
            made = super().__new__(cls)
            made.size, made.__hidden = size, [size]
            return made

    name, sized = Name("cat.jpg"), Sized(4)
    look = lambda: (name.stem, name.suffix, sized.size, sized._Sized__hidden, hasattr(sized, "unset"))
    assert in_worker(look) == ("cat", "jpg", 4, [4], False)


def test_objects_that_hash_by_an_attribute_may_hold_each_other():
    @dataclasses.dataclass(unsafe_hash=True)
    class Node:
        key: str
        neighbours: set = dataclasses.field(default_factory=set, compare=False)

    first, second = Node("a"), Node("b")
    first.neighbours.add(second)
    second.neighbours.add(first)
    assert in_worker(lambda: (second in first.neighbours, first in second.neighbours)) == (True, True)


def test_its_own_way_to_pickle_is_kept_if_it_makes_no_difference():
    class Knowing(list):
        def __reduce__(self):
            return list, (tuple(self),)

    knowing = Knowing([1, 2])
    assert in_worker(lambda: sum(knowing)) == 3


def test_an_exception_is_made_again_without_its_own_constructor():
    class Failure(FileNotFoundError):
        def __init__(self, path, second):
            super().__init__(2, "missing", path)
            self.second = second

    held = Failure("a.jpg", [2])
    assert in_worker(lambda: (type(held) is Failure, held.filename, held.second)) == (True, "a.jpg", [2])


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("length", [1, bulk.SHORTEST])
def test_a_string_that_is_compared_by_identity_and_a_dtype_stay_the_same_objects(length):
    with pytest.warns(SyntaxWarning):
        script = run_as_main(f"""
            import numpy as np
            from support import in_worker

            modes, array = ["train"] * {length} + ["".join(["tr", "ain"])], np.zeros(2, "f4")
            seen = in_worker(lambda: (modes[0] is "train", modes[-1] is "train", array.dtype is np.dtype("f4")))
        """)
    assert script["seen"] == (True, False, True)


def test_an_unset_slot_and_a_special_form_fail_no_report():
    class Field:
        __slots__ = ("closer", "values")

        def __getattr__(self, name):
            return typing.Literal if name == "closer" else object.__getattribute__(self, name)

    field = Field()
    field.values = [typing.Literal, [[zlib.compressobj()]]]
    assert in_worker(lambda: field.values[0] is field.closer)
